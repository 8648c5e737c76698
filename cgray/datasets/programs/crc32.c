/* CRC-32 of each file named, under three polynomials, by table and bit by bit. */
#include <stdint.h>
#include <stdio.h>

static const struct {
	const char *name;
	uint32_t poly;		/* bit-reversed */
} models[] = {
	{ "ieee", 0xedb88320u },
	{ "castagnoli", 0x82f63b78u },
	{ "koopman", 0xeb31d82eu },
};

static uint32_t table[256];

static uint32_t
shift8(uint32_t r, uint32_t poly)
{
	int bit;

	for (bit = 0; bit < 8; bit++)
		r = (r >> 1) ^ (poly & -(r & 1));
	return r;
}

static uint32_t
by_bits(uint32_t r, uint32_t poly, const unsigned char *p, size_t n)
{
	while (n--)
		r = shift8(r ^ *p++, poly);
	return r;
}

static uint32_t
by_table(uint32_t r, const unsigned char *p, size_t n)
{
	const unsigned char *end = p + n;

	for (; p != end; p++)
		r = table[(r ^ *p) & 0xff] ^ (r >> 8);
	return r;
}

static int
report(const char *path)
{
	unsigned char block[1024];
	uint32_t fast, slow, i;
	size_t m, n, total;
	FILE *f;

	if ((f = fopen(path, "rb")) == NULL)
		return -1;
	for (m = 0; m < sizeof(models) / sizeof(models[0]); m++) {
		for (i = 0; i < 256; i++)
			table[i] = shift8(i, models[m].poly);
		fast = slow = UINT32_MAX;
		total = 0;
		rewind(f);
		while ((n = fread(block, 1, sizeof(block), f)) > 0) {
			fast = by_table(fast, block, n);
			slow = by_bits(slow, models[m].poly, block, n);
			total += n;
		}
		printf("%-10s %08x %08x %6zu %s\n", models[m].name,
		    (unsigned)~fast, (unsigned)~slow, total, path);
	}
	fclose(f);
	return 0;
}

int
main(int argc, char *argv[])
{
	while (--argc > 0)
		if (report(*++argv) < 0)
			printf("%s: cannot open\n", *argv);
	return 0;
}
