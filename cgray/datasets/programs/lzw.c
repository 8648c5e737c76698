/*
 * LZW with codes of growing width: packs or unpacks each pair of files named.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CODE_RESET	256
#define CODE_END	257
#define CODE_FIRST	258
#define MIN_BITS	9
#define MAX_BITS	14
#define MAGIC		'Z'

enum lzw_error { LZW_OK, LZW_EOPEN, LZW_ENOMEM, LZW_EHEADER, LZW_ESHORT, LZW_ECODE, LZW_EMODE };

static const char *const error_text[] = {
	[LZW_OK]	= "ok",
	[LZW_EOPEN]	= "cannot open",
	[LZW_ENOMEM]	= "out of memory",
	[LZW_EHEADER]	= "bad header",
	[LZW_ESHORT]	= "truncated",
	[LZW_ECODE]	= "invalid code",
	[LZW_EMODE]	= "unknown mode",
};

struct bitstream {
	FILE *file;
	unsigned long held;
	unsigned int count;
};

struct phrase {
	unsigned short parent, child, sibling;
	unsigned char last;
};

static inline unsigned int width_of(unsigned int code)
{
	unsigned int width = MIN_BITS;

	while (code >> width)
		width++;
	return width;
}

static void put_bits(struct bitstream *bs, unsigned int value, unsigned int width)
{
	bs->held |= (unsigned long)value << bs->count;
	for (bs->count += width; bs->count >= 8; bs->count -= 8) {
		putc(bs->held & 0xff, bs->file);
		bs->held >>= 8;
	}
}

static int get_bits(struct bitstream *bs, unsigned int width)
{
	int value;

	while (bs->count < width) {
		int c = getc(bs->file);

		if (c == EOF)
			return -1;
		bs->held |= (unsigned long)c << bs->count;
		bs->count += 8;
	}
	value = bs->held & ((1ul << width) - 1);
	bs->held >>= width;
	bs->count -= width;
	return value;
}

static int pack(FILE *in, FILE *out, int bits)
{
	struct bitstream bs = { .file = out };
	unsigned int next = CODE_FIRST, p;
	struct phrase *dict;
	int cur, c;

	if (bits < MIN_BITS || bits > MAX_BITS)
		return -LZW_EMODE;
	dict = calloc(1u << bits, sizeof(*dict));
	if (!dict)
		return -LZW_ENOMEM;

	put_bits(&bs, MAGIC | bits << 8, 16);
	cur = getc(in);
	if (cur == EOF)
		goto done;

	while ((c = getc(in)) != EOF) {
		for (p = dict[cur].child; p && dict[p].last != c; p = dict[p].sibling)
			;
		if (p) {
			cur = p;
			continue;
		}
		put_bits(&bs, cur, width_of(next));
		dict[next].last = c;
		dict[next].sibling = dict[cur].child;
		dict[cur].child = next++;
		if (next == (1u << bits) - 1) {
			put_bits(&bs, CODE_RESET, width_of(next));
			memset(dict, 0, sizeof(*dict) << bits);
			next = CODE_FIRST;
		}
		cur = c;
	}
	put_bits(&bs, cur, width_of(next++));
done:
	put_bits(&bs, CODE_END, width_of(next));
	put_bits(&bs, 0, 7);
	free(dict);
	return 0;
}

static int unpack(FILE *in, FILE *out)
{
	struct bitstream bs = { .file = in };
	unsigned char *stack, *top;
	struct phrase *dict;
	int bits, code, p, next = CODE_FIRST, ret = -LZW_ENOMEM;

	if (get_bits(&bs, 8) != MAGIC)
		return -LZW_EHEADER;
	bits = get_bits(&bs, 8);
	if (bits < MIN_BITS || bits > MAX_BITS)
		return -LZW_EHEADER;

	dict = calloc(1u << bits, sizeof(*dict));
	if (!dict)
		goto out;
	stack = malloc(1u << bits);
	if (!stack)
		goto free_dict;

	while ((code = get_bits(&bs, width_of(next))) != CODE_END) {
		if (code < 0) {
			ret = -LZW_ESHORT;
			goto free_stack;
		}
		if (code == CODE_RESET) {
			next = CODE_FIRST;
			continue;
		}
		if (code >= next || next >> bits) {
			ret = -LZW_ECODE;
			goto free_stack;
		}
		top = stack;
		for (p = code; p >= CODE_FIRST; p = dict[p].parent)
			*top++ = dict[p].last;
		*top++ = p;

		/* The newest phrase ends with this one's first byte, and may be this one. */
		dict[next - 1].last = p;
		if (code == next - 1)
			stack[0] = p;
		dict[next++].parent = code;
		while (top > stack)
			putc(*--top, out);
	}
	ret = 0;
free_stack:
	free(stack);
free_dict:
	free(dict);
out:
	return ret;
}

static int convert(const char *mode, const char *from, const char *to)
{
	int ret = -LZW_EOPEN;
	FILE *in, *out;

	in = fopen(from, "rb");
	if (!in)
		goto out;
	out = fopen(to, "wb");
	if (!out)
		goto close_in;

	if (!strncmp(mode, "-c", 2))
		ret = pack(in, out, atoi(mode + 2));
	else if (!strcmp(mode, "-d"))
		ret = unpack(in, out);
	else
		ret = -LZW_EMODE;
	if (!ret)
		printf("%ld -> %ld bytes, ", ftell(in), ftell(out));

	fclose(out);
close_in:
	fclose(in);
out:
	return ret;
}

int main(int argc, char **argv)
{
	int i;

	for (i = 1; i + 2 < argc; i += 3) {
		printf("%s %s: ", argv[i], argv[i + 1]);
		puts(error_text[-convert(argv[i], argv[i + 1], argv[i + 2])]);
	}
	return 0;
}
