/* Finds the calls that a check may rely on. It is linked with a build that traps on undefined
   behaviour and counts its steps, and prints a 1 for each call that returns, and otherwise a 0. */

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "udf.h"

/* A call is limited in steps, not seconds, so that every machine chooses the same calls. */
#define MAX_STEPS 100000
#define BLOCKED_SECONDS 2
#define MAX_PASSES 8

static volatile struct { size_t current; char kept[CALLS]; } *shared;
static long steps;
static int calling;

void __sanitizer_cov_trace_pc(void) {
    if (calling && ++steps > MAX_STEPS)
        _exit(1);
}

/* A trap is routine here, and must not wake the system's crash reporter. */
static void leave(int signal) { _exit(1); }

static void make_remaining(void) {
    int nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, 1);
    dup2(nowhere, 2);
    prctl(PR_SET_DUMPABLE, 0);
    signal(SIGILL, leave);
    signal(SIGTRAP, leave);
    for (calling = 1; shared->current < CALLS; shared->current++) {
        steps = 0;
        alarm(BLOCKED_SECONDS);
        if (shared->kept[shared->current])
            make(shared->current);
    }
    _exit(0);
}

/* Returns whether it dropped a call. */
static int one_pass(void) {
    int dropped = 0, status;
    for (shared->current = 0; shared->current < CALLS;) {
        pid_t child = fork();
        if (!child)
            make_remaining();
        if (child < 0 || waitpid(child, &status, 0) < 0)
            exit(1);
        size_t failed = shared->current;
        if (failed == CALLS)
            break;
        dropped = 1;
        shared->kept[failed] = 0;
        if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
            for (size_t i = 0; i < CALLS; i++)
                shared->kept[i] &= calls[i].function != calls[failed].function;
    }
    return dropped;
}

static int check(void) {
    shared = mmap(0, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < CALLS; i++)
        shared->kept[i] = 1;
    /* A failure resets any static variables, so later calls may fail once it is gone. */
    for (int pass = 0; pass < MAX_PASSES && one_pass();)
        pass++;
    fputc('\n', stderr);
    for (size_t i = 0; i < CALLS; i++)
        fputc('0' + shared->kept[i], stderr);
    _exit(0);
}

static void work(void) {}
