/* The part that every harness shares. `program [ROUNDS]` checks once, then does the work ROUNDS
   times, to be timed. `program calibrate` prints how many rounds are long enough for that. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define LONG_ENOUGH (CLOCKS_PER_SEC / 50)
#define MAX_ROUNDS (1L << 26)

static _Alignas(16) const unsigned char data[] = {
#embed "data.bin" if_empty(0)
};

static int check(void);
static void work(void);

int main(int argc, char **argv) {
    int failed = check();
    if (failed || argc < 2)
        return failed;
    if (strcmp(argv[1], "calibrate")) {
        for (long rounds = atol(argv[1]); rounds > 0; rounds--)
            work();
        return 0;
    }
    long done = 0;
    for (clock_t start = clock(); clock() - start < LONG_ENOUGH && done < MAX_ROUNDS;)
        for (long goal = done ? 2 * done : 1; done < goal; done++)
            work();
    fprintf(stderr, "\n%ld", done);
    return 0;
}
