unsigned scale(unsigned value) { return value / 8 * 3; }
