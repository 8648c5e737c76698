/* A sensor's messages, described directly so that the build needs no generator. */
#include "pb.h"

typedef struct {
  uint32_t channel;
  int32_t change;
  bool has_time;
  uint64_t time;
} Sample;

typedef struct {
  uint32_t serial;
  char name[12];
  pb_size_t samples_count;
  Sample samples[6];
  pb_size_t levels_count;
  int32_t levels[8];
  bool charging;
} Report;

#define Sample_FIELDLIST(X, a)                 \
  X(a, STATIC, REQUIRED, UINT32, channel, 1) \
  X(a, STATIC, SINGULAR, SINT32, change, 2)  \
  X(a, STATIC, OPTIONAL, UINT64, time, 3)
#define Sample_CALLBACK NULL
#define Sample_DEFAULT NULL

#define Report_FIELDLIST(X, a)                  \
  X(a, STATIC, REQUIRED, FIXED32, serial, 1)  \
  X(a, STATIC, SINGULAR, STRING, name, 2)     \
  X(a, STATIC, REPEATED, MESSAGE, samples, 3) \
  X(a, STATIC, REPEATED, INT32, levels, 4)    \
  X(a, STATIC, SINGULAR, BOOL, charging, 20)
#define Report_CALLBACK NULL
#define Report_DEFAULT NULL
#define Report_samples_MSGTYPE Sample

extern const pb_msgdesc_t Sample_msg, Report_msg;
