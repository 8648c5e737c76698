/* Reads "name age score" records and quicksorts them by each key named on
   the command line. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SMALL 6

struct record {
    char name[16];
    int age;
    long score;
};

typedef int (*compare_fn)(const struct record *, const struct record *);

static unsigned long comparisons;

static int by_name(const struct record *a, const struct record *b)
{
    return strcmp(a->name, b->name);
}

static int by_age(const struct record *a, const struct record *b)
{
    if (a->age != b->age)
        return a->age - b->age;
    return by_name(a, b);
}

static int by_score(const struct record *a, const struct record *b)
{
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return by_age(a, b);
}

static int before(compare_fn compare, const struct record *a, const struct record *b)
{
    comparisons++;
    return compare(a, b) < 0;
}

static void swap(struct record *a, struct record *b)
{
    struct record held = *a;
    *a = *b;
    *b = held;
}

static void insertion_sort(struct record *v, int n, compare_fn compare)
{
    for (int i = 1; i < n; i++)
        for (int j = i; j > 0 && before(compare, &v[j], &v[j - 1]); j--)
            swap(&v[j], &v[j - 1]);
}

static int partition(struct record *v, int n, compare_fn compare)
{
    struct record *middle = v + n / 2, *last = v + n - 1;
    int split = 0;

    /* The median of three keeps sorted input from taking quadratic time. */
    if (before(compare, middle, v))
        swap(middle, v);
    if (before(compare, last, v))
        swap(last, v);
    if (before(compare, middle, last))
        swap(middle, last);

    for (int i = 0; i < n - 1; i++)
        if (before(compare, &v[i], last))
            swap(&v[i], &v[split++]);
    swap(&v[split], last);
    return split;
}

static void quicksort(struct record *v, int n, compare_fn compare)
{
    /* Recursing only into the shorter side bounds the stack. */
    while (n > SMALL) {
        int left = partition(v, n, compare);
        int right = n - left - 1;
        if (left < right) {
            quicksort(v, left, compare);
            v += left + 1;
            n = right;
        } else {
            quicksort(v + left + 1, right, compare);
            n = left;
        }
    }
    insertion_sort(v, n, compare);
}

static struct record *read_records(FILE *in, int *count)
{
    struct record *v = NULL, r;
    int capacity = 0, line_number = 0;
    char line[128];

    *count = 0;
    while (fgets(line, sizeof line, in)) {
        line_number++;
        if (sscanf(line, "%15s %d %ld", r.name, &r.age, &r.score) != 3 || r.age < 0) {
            printf("line %d: bad record\n", line_number);
            continue;
        }
        if (*count == capacity) {
            capacity = capacity ? 2 * capacity : 16;
            v = realloc(v, capacity * sizeof *v);
            if (!v)
                exit(1);
        }
        v[(*count)++] = r;
    }
    return v;
}

int main(int argc, char **argv)
{
    FILE *in = argc > 1 ? fopen(argv[1], "r") : NULL;
    struct record *records;
    int count;

    if (!in) {
        fputs("usage: qsort FILE [name|age|score]...\n", stderr);
        return 1;
    }
    records = read_records(in, &count);
    fclose(in);

    for (int k = 2; k < argc; k++) {
        compare_fn compare;
        if (strcmp(argv[k], "name") == 0)
            compare = by_name;
        else if (strcmp(argv[k], "age") == 0)
            compare = by_age;
        else if (strcmp(argv[k], "score") == 0)
            compare = by_score;
        else {
            printf("unknown key: %s\n", argv[k]);
            continue;
        }
        comparisons = 0;
        quicksort(records, count, compare);
        printf("by %s: %lu comparisons\n", argv[k], comparisons);
        for (int i = 0; i < count; i++)
            printf("%-15s %3d %7ld\n", records[i].name, records[i].age, records[i].score);
    }
    free(records);
    return 0;
}
