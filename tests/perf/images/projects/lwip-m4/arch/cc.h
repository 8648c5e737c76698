#include "report.h"

#define LWIP_NOASSERT
#define LWIP_NO_CTYPE_H 1
#define LWIP_PLATFORM_DIAG(message)
#define LWIP_PLATFORM_ASSERT(message) fail(__LINE__)
#define LWIP_RAND() random_word()

typedef uint32_t sys_prot_t;
