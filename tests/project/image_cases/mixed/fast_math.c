int is_nan(double x);

int quotient_is_nan(double x) { return is_nan(x); }
