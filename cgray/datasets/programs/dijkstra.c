// Builds a road network from commands on standard input and answers
// shortest-path queries with Dijkstra's algorithm on an indexed heap.
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { MaxTowns = 2048, Unreached = INT_MAX, NotQueued = -1 };

typedef struct Town Town;

typedef struct Road {
    Town* to;
    int length;
    struct Road* next;
} Road;

struct Town {
    Road* roads;
    Town* previous;
    int distance;
    int slot;
};

static Town towns[MaxTowns];
static Town* heap[MaxTowns];
static int heapSize;

static void place(Town* town, int slot) {
    heap[slot] = town;
    town->slot = slot;
}

static void promote(Town* town) {
    int slot = town->slot == NotQueued ? heapSize++ : town->slot;
    while (slot > 0 && heap[(slot - 1) / 2]->distance > town->distance) {
        place(heap[(slot - 1) / 2], slot);
        slot = (slot - 1) / 2;
    }
    place(town, slot);
}

static Town* takeNearest(void) {
    Town* nearest = heap[0];
    Town* moved = heap[--heapSize];
    int slot = 0;
    for (int child = 1; child < heapSize; child = 2 * slot + 1) {
        if (child + 1 < heapSize && heap[child + 1]->distance < heap[child]->distance) {
            child++;
        }
        if (heap[child]->distance >= moved->distance) {
            break;
        }
        place(heap[child], slot);
        slot = child;
    }
    place(moved, slot);
    nearest->slot = NotQueued;
    return nearest;
}

static bool isTown(int id) {
    return id >= 0 && id < MaxTowns;
}

static bool addRoad(int from, int to, int length) {
    if (!isTown(from) || !isTown(to) || length < 0) {
        return false;
    }
    Road* road = malloc(sizeof(Road));
    if (road != NULL) {
        *road = (Road){.to = &towns[to], .length = length, .next = towns[from].roads};
        towns[from].roads = road;
    }
    return road != NULL;
}

// A null destination closes every road out of the town.
static int closeRoads(Town* from, const Town* to) {
    int closed = 0;
    for (Road** link = &from->roads; *link != NULL;) {
        Road* road = *link;
        if (to == NULL || road->to == to) {
            *link = road->next;
            free(road);
            closed++;
        } else {
            link = &road->next;
        }
    }
    return closed;
}

static void addGrid(int width, int height, unsigned seed) {
    for (int id = 0; id < width * height; id++) {
        const int neighbours[] = {
            id % width > 0 ? id - 1 : -1,
            id % width < width - 1 ? id + 1 : -1,
            id - width,
            id / width < height - 1 ? id + width : -1,
        };
        for (int i = 0; i < 4; i++) {
            seed = seed * 2891336453u + 7919u;
            addRoad(id, neighbours[i], 1 + (int)(seed >> 26));
        }
    }
}

static int search(Town* start, const Town* goal) {
    int settled = 0;
    for (Town* town = towns; town < towns + MaxTowns; town++) {
        town->distance = Unreached;
        town->previous = NULL;
        town->slot = NotQueued;
    }
    heapSize = 0;
    start->distance = 0;
    promote(start);
    while (heapSize > 0) {
        Town* town = takeNearest();
        settled++;
        if (town == goal) {
            break;
        }
        for (const Road* road = town->roads; road != NULL; road = road->next) {
            if (town->distance + road->length < road->to->distance) {
                road->to->distance = town->distance + road->length;
                road->to->previous = town;
                promote(road->to);
            }
        }
    }
    return settled;
}

static void printRoute(const Town* town) {
    if (town->previous != NULL) {
        printRoute(town->previous);
    }
    printf(" %d", (int)(town - towns));
}

static void query(int from, int to) {
    int settled = search(&towns[from], &towns[to]);
    printf("%d -> %d, %d settled: ", from, to, settled);
    if (towns[to].distance == Unreached) {
        puts("no route");
        return;
    }
    printf("%d via", towns[to].distance);
    printRoute(&towns[to]);
    putchar('\n');
}

int main(void) {
    char line[80];
    while (fgets(line, sizeof line, stdin) != NULL) {
        char word[16] = "";
        int a = 0, b = 0, c = 0;
        int fields = sscanf(line, "%15s %d %d %d", word, &a, &b, &c);
        bool ok = fields >= 3 && isTown(a) && isTown(b);
        switch (word[0]) {
        case '#':
            continue;
        case 'g':
            ok = ok && a * b <= MaxTowns;
            if (ok) addGrid(a, b, (unsigned)c);
            break;
        case 'r':
            ok = fields == 4 && addRoad(a, b, c);
            break;
        case 'c':
            if (ok) printf("closed %d\n", closeRoads(&towns[a], &towns[b]));
            break;
        case 'p':
            if (ok) query(a, b);
            break;
        default:
            ok = false;
        }
        if (!ok) printf("rejected: %s", line);
    }
    int roads = 0;
    for (int id = 0; id < MaxTowns; id++) {
        roads += closeRoads(&towns[id], NULL);
    }
    printf("%d roads\n", roads);
    return 0;
}
