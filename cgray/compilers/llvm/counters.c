/* What a program that LLVM has instrumented needs, as the bundled clang has no runtime for that.
   At exit it writes to PATH: the addresses and sizes of LLVM's three sections, their contents, and
   the table of indirect calls. profiling.py reads that. */

typedef unsigned long word;
extern int creat(const char *, unsigned), close(int);
extern long write(int, const void *, word);
extern char __start___llvm_prf_data[], __stop___llvm_prf_data[];
extern char __start___llvm_prf_cnts[], __stop___llvm_prf_cnts[];
extern char __start___llvm_prf_names[], __stop___llvm_prf_names[];

enum { SLOTS = 1 << 14, PROBES = 16 };
static struct { word function, site, target, count; } calls[SLOTS];

/* A call that finds no free slot is left out, which only keeps it from being made direct. */
void __llvm_profile_instrument_target(word target, void *function, unsigned site) {
    word hash = ((word)function + site * 4099 + target * 31) * 0x9E3779B97F4A7C15 >> 50;
    for (word probe = 0; probe < PROBES; probe++) {
        __auto_type slot = &calls[(hash + probe) % SLOTS];
        if (!slot->count) {
            slot->function = (word)function, slot->site = site, slot->target = target;
        }
        if (slot->function == (word)function && slot->site == site && slot->target == target) {
            slot->count++;
            return;
        }
    }
}

void __llvm_profile_instrument_memop(word size, void *function, unsigned site) {}

static void put(int file, const char *start, const char *end) {
    for (long done = 1; start < end && done > 0; start += done) done = write(file, start, end - start);
}

__attribute__((destructor(101))) static void save(void) {
    char *ends[] = {
        __start___llvm_prf_data,  __stop___llvm_prf_data,
        __start___llvm_prf_cnts,  __stop___llvm_prf_cnts,
        __start___llvm_prf_names, __stop___llvm_prf_names,
        (char *)calls,            (char *)(calls + SLOTS),
    };
    int file = creat(PATH, 0600);
    put(file, (char *)ends, (char *)(ends + 8));
    for (int part = 0; part < 8; part += 2) put(file, ends[part], ends[part + 1]);
    close(file);
}
