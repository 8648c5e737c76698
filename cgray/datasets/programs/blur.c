/* A pipeline of filters over plain PGM images, given as arguments: blurs,
   sharpening, median, edges and histogram equalisation. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SIDE 256
#define CLAMP(v, lo, hi) ((v) < (lo) ? (lo) : (v) > (hi) ? (hi) : (v))
#define EACH_PIXEL(img) \
    for (int y = 0; y < (img)->height; ++y) \
        for (int x = 0; x < (img)->width; ++x)

typedef struct Image
{
    int width, height;
    uint8_t pixel[MAX_SIDE][MAX_SIDE];
} Image;

/* Returns a complaint, or NULL once dst holds the result. */
typedef const char *Filter(Image *restrict dst, const Image *restrict src, const char *arg);

static inline int Sample(const Image *img, int x, int y)
{
    return img->pixel[CLAMP(y, 0, img->height - 1)][CLAMP(x, 0, img->width - 1)];
}

static int Convolve(const Image *img, int x, int y, const int8_t kernel[3][3])
{
    int sum = 0;
    for (int j = 0; j < 3; ++j)
        for (int i = 0; i < 3; ++i)
            sum += kernel[j][i] * Sample(img, x + i - 1, y + j - 1);
    return sum;
}

static const char *Load(Image *restrict dst, const Image *restrict src, const char *arg)
{
    const char *problem = NULL;
    FILE *file = fopen(arg, "r");
    int white, value;

    (void)src;
    if (!file)
        return "cannot open";
    if (fscanf(file, "P2 %d %d %d", &dst->width, &dst->height, &white) != 3 || white < 1 ||
        dst->width < 1 || dst->width > MAX_SIDE || dst->height < 1 || dst->height > MAX_SIDE)
        problem = "bad header";
    for (int i = 0; !problem && i < dst->width * dst->height; ++i)
    {
        if (fscanf(file, "%d", &value) != 1 || value < 0 || value > white)
            problem = "bad pixel";
        else
            dst->pixel[i / dst->width][i % dst->width] = (uint8_t)(value * 255LL / white);
    }
    fclose(file);
    return problem;
}

static const char *Save(Image *restrict dst, const Image *restrict src, const char *arg)
{
    FILE *file = fopen(arg, "w");
    if (!file)
        return "cannot create";
    fprintf(file, "P2\n%d %d\n255\n", src->width, src->height);
    EACH_PIXEL(src)
        fprintf(file, "%d%c", src->pixel[y][x], x + 1 == src->width ? '\n' : ' ');
    fclose(file);
    *dst = *src;
    return NULL;
}

static const char *Enlarge(Image *restrict dst, const Image *restrict src, const char *arg)
{
    int k = atoi(arg);
    if (k < 1 || k > MAX_SIDE || src->width * k > MAX_SIDE || src->height * k > MAX_SIDE)
        return "bad factor";
    dst->width *= k;
    dst->height *= k;
    EACH_PIXEL(dst)
    {
        int u = x / k, v = y / k, fx = x % k, fy = y % k;
        int upper = Sample(src, u, v) * (k - fx) + Sample(src, u + 1, v) * fx;
        int lower = Sample(src, u, v + 1) * (k - fx) + Sample(src, u + 1, v + 1) * fx;
        dst->pixel[y][x] = (uint8_t)((upper * (k - fy) + lower * fy) / (k * k));
    }
    return NULL;
}

static const char *BoxBlur(Image *restrict dst, const Image *restrict src, const char *arg)
{
    static int rows[MAX_SIDE][MAX_SIDE];
    int r = atoi(arg);
    if (r < 1 || r > 16)
        return "bad radius";

    /* A running sum makes the horizontal pass independent of the radius. */
    for (int y = 0; y < src->height; ++y)
    {
        int sum = 0;
        for (int x = -r; x <= r; ++x)
            sum += Sample(src, x, y);
        for (int x = 0; x < src->width; ++x)
        {
            rows[y][x] = sum;
            sum += Sample(src, x + r + 1, y) - Sample(src, x - r, y);
        }
    }
    EACH_PIXEL(dst)
    {
        int sum = 0, area = (2 * r + 1) * (2 * r + 1);
        for (int j = y - r; j <= y + r; ++j)
            sum += rows[CLAMP(j, 0, src->height - 1)][x];
        dst->pixel[y][x] = (uint8_t)((sum + area / 2) / area);
    }
    return NULL;
}

static const char *SoftBlur(Image *restrict dst, const Image *restrict src, const char *arg)
{
    static const int8_t kernel[3][3] = {{1, 2, 1}, {2, 4, 2}, {1, 2, 1}};
    (void)arg;
    EACH_PIXEL(dst)
        dst->pixel[y][x] = (uint8_t)((Convolve(src, x, y, kernel) + 8) >> 4);
    return NULL;
}

static const char *Sharpen(Image *restrict dst, const Image *restrict src, const char *arg)
{
    static const int8_t kernel[3][3] = {{0, -1, 0}, {-1, 4, -1}, {0, -1, 0}};
    float amount = strtof(arg, NULL);
    EACH_PIXEL(dst)
    {
        float v = src->pixel[y][x] + amount * Convolve(src, x, y, kernel);
        dst->pixel[y][x] = (uint8_t)CLAMP(v + 0.5f, 0.0f, 255.0f);
    }
    return NULL;
}

static const char *Median(Image *restrict dst, const Image *restrict src, const char *arg)
{
    (void)arg;
    EACH_PIXEL(dst)
    {
        int window[9];
        for (int n = 0; n < 9; ++n)
        {
            int v = Sample(src, x + n % 3 - 1, y + n / 3 - 1), i = n;
            for (; i > 0 && window[i - 1] > v; --i)
                window[i] = window[i - 1];
            window[i] = v;
        }
        dst->pixel[y][x] = (uint8_t)window[4];
    }
    return NULL;
}

static const char *Edges(Image *restrict dst, const Image *restrict src, const char *arg)
{
    static const int8_t across[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};
    static const int8_t down[3][3] = {{-1, -2, -1}, {0, 0, 0}, {1, 2, 1}};
    int threshold = atoi(arg);
    EACH_PIXEL(dst)
    {
        int gx = Convolve(src, x, y, across), gy = Convolve(src, x, y, down);
        int strength = (int)sqrtf((float)(gx * gx + gy * gy));
        dst->pixel[y][x] = strength < threshold ? 0 : strength > 255 ? 255 : (uint8_t)strength;
    }
    return NULL;
}

static const char *Equalise(Image *restrict dst, const Image *restrict src, const char *arg)
{
    int upTo[256] = {0};
    (void)arg;
    EACH_PIXEL(src)
        ++upTo[src->pixel[y][x]];
    for (int v = 1; v < 256; ++v)
        upTo[v] += upTo[v - 1];
    EACH_PIXEL(dst)
        dst->pixel[y][x] = (uint8_t)(upTo[src->pixel[y][x]] * 255 / upTo[255]);
    return NULL;
}

static void Describe(const Image *img)
{
    uint32_t hash = 0;
    double sum = 0;
    EACH_PIXEL(img)
    {
        hash = hash * 131 + img->pixel[y][x];
        sum += img->pixel[y][x];
    }
    printf("%dx%d, mean %.3f, hash %08x\n", img->width, img->height,
           sum / (img->width * img->height), (unsigned)hash);
}

int main(int argc, char **argv)
{
    static const struct { const char *name; Filter *apply; } filters[] = {
        {"load", Load},     {"save", Save},     {"enlarge", Enlarge},
        {"box", BoxBlur},   {"soft", SoftBlur}, {"sharpen", Sharpen},
        {"median", Median}, {"edges", Edges},   {"equalise", Equalise},
    };
    static Image buffers[2];
    Image *current = &buffers[0], *spare = &buffers[1];

    current->width = current->height = 1;
    for (int a = 1; a < argc; ++a)
    {
        const char *problem = "no such filter";
        size_t length = strcspn(argv[a], "=");

        spare->width = current->width;
        spare->height = current->height;
        for (size_t f = 0; f < sizeof filters / sizeof *filters; ++f)
            if (strlen(filters[f].name) == length && !memcmp(filters[f].name, argv[a], length))
                problem = filters[f].apply(spare, current, argv[a] + length + (argv[a][length] != 0));

        printf("%-24s", argv[a]);
        if (problem)
        {
            puts(problem);
            continue;
        }
        Image *previous = current;
        current = spare;
        spare = previous;
        Describe(current);
    }
    return 0;
}
