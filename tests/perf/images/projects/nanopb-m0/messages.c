#include "messages.h"

PB_BIND(Sample, Sample, 2)
PB_BIND(Report, Report, 2)
