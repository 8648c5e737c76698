/* Two vendored libraries include this for one type at most, and Python's may not be installed. */
typedef long Py_ssize_t;
