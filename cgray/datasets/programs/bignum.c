/* A reverse Polish calculator on signed integers of hundreds of digits.  It
   reads one calculation a line from the file named.  */

#include <inttypes.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#define BASE 1000000000u
#define LIMBS 96
#define DEPTH 8

struct big
{
  int negative;
  int size;
  uint32_t limb[LIMBS];
};

static struct big stack[DEPTH];
static int height;
static jmp_buf next_line;

static _Noreturn void
complain (const char *message)
{
  printf ("error: %s\n", message);
  longjmp (next_line, 1);
}

static void
append (struct big *n, uint32_t limb)
{
  if (n->size == LIMBS)
    complain ("too many digits");
  n->limb[n->size++] = limb;
}

static struct big
trimmed (struct big n)
{
  while (n.size > 0 && n.limb[n.size - 1] == 0)
    n.size--;
  if (n.size == 0)
    n.negative = 0;
  return n;
}

/* Set N to N * FACTOR + CARRY.  */
static void
scale (struct big *n, uint32_t factor, uint64_t carry)
{
  int i;

  for (i = 0; i < n->size; i++)
    {
      carry += (uint64_t) n->limb[i] * factor;
      n->limb[i] = carry % BASE;
      carry /= BASE;
    }
  for (; carry != 0; carry /= BASE)
    append (n, carry % BASE);
}

static int
compare_magnitude (const struct big *a, const struct big *b)
{
  int i = a->size;

  if (a->size != b->size)
    return a->size - b->size;
  while (i-- > 0)
    if (a->limb[i] != b->limb[i])
      return a->limb[i] < b->limb[i] ? -1 : 1;
  return 0;
}

static struct big
sum (const struct big *a, const struct big *b)
{
  struct big r;
  int64_t carry = 0;
  int i, sign = a->negative == b->negative ? 1 : -1;

  if (compare_magnitude (a, b) < 0)
    return sum (b, a);
  r = *a;
  for (i = 0; i < a->size; i++)
    {
      int64_t t = carry + a->limb[i];
      if (i < b->size)
        t += sign * (int64_t) b->limb[i];
      carry = t < 0 ? -1 : t >= BASE;
      r.limb[i] = t - carry * BASE;
    }
  if (carry)
    append (&r, 1);
  return trimmed (r);
}

static struct big
difference (const struct big *a, const struct big *b)
{
  struct big opposite = *b;

  opposite.negative ^= 1;
  return sum (a, &opposite);
}

static struct big
product (const struct big *a, const struct big *b)
{
  struct big r = { a->negative != b->negative, a->size + b->size, { 0 } };
  int i, j;

  if (r.size > LIMBS)
    complain ("product too large");
  for (i = 0; i < a->size; i++)
    {
      uint64_t carry = 0;
      for (j = 0; j < b->size; j++)
        {
          carry += r.limb[i + j] + (uint64_t) a->limb[i] * b->limb[j];
          r.limb[i + j] = carry % BASE;
          carry /= BASE;
        }
      r.limb[i + j] = carry;
    }
  return trimmed (r);
}

/* Each limb of the quotient is found a bit at a time, which is slow but
   needs no estimate to correct.  */
static void
divide (const struct big *a, const struct big *b,
        struct big *whole, struct big *rest)
{
  struct big part;
  uint32_t bit;
  int i;

  if (b->size == 0)
    complain ("division by zero");
  *whole = *a;
  memset (rest, 0, sizeof *rest);
  for (i = a->size - 1; i >= 0; i--)
    {
      scale (rest, BASE, a->limb[i]);
      whole->limb[i] = 0;
      for (bit = 1u << 29; bit && compare_magnitude (rest, b) >= 0; bit >>= 1)
        {
          part = *b;
          part.negative = 1;
          scale (&part, bit, 0);
          if (compare_magnitude (&part, rest) <= 0)
            {
              *rest = sum (rest, &part);
              whole->limb[i] |= bit;
            }
        }
    }
  whole->negative = a->negative != b->negative;
  rest->negative = a->negative;
}

static uint32_t
as_count (const struct big *n)
{
  if (n->negative || n->size > 1)
    complain ("count out of range");
  return n->size ? n->limb[0] : 0;
}

static void
push (struct big n)
{
  if (height == DEPTH)
    complain ("stack full");
  stack[height++] = trimmed (n);
}

static struct big
pop (void)
{
  if (height == 0)
    complain ("stack empty");
  return stack[--height];
}

static void
print (const struct big *n)
{
  int i = n->size - 1;

  printf ("%s%" PRIu32, n->negative ? "-" : "", i < 0 ? 0 : n->limb[i]);
  while (i-- > 0)
    printf ("%09" PRIu32, n->limb[i]);
  putchar ('\n');
}

static void
execute (const char *word)
{
  struct big a = { 0, 0, { 0 } }, b, q, r = { 0, 1, { 1 } };
  uint32_t count;

  if (word[1] != '\0' || (*word >= '0' && *word <= '9'))
    {
      a.negative = *word == '-';
      for (word += a.negative; *word; word++)
        if (*word >= '0' && *word <= '9')
          scale (&a, 10, *word - '0');
        else
          complain ("not a number");
      push (a);
      return;
    }

  b = pop ();
  if (strchr ("+-*/%^g", *word))
    a = pop ();
  switch (*word)
    {
    case '+':
      push (sum (&a, &b));
      break;
    case '-':
      push (difference (&a, &b));
      break;
    case '*':
      push (product (&a, &b));
      break;
    case '/':
    case '%':
      divide (&a, &b, &q, &r);
      push (*word == '/' ? q : r);
      break;
    case '^':
      for (count = as_count (&b); count != 0; count >>= 1)
        {
          if (count & 1)
            r = product (&r, &a);
          if (count > 1)
            a = product (&a, &a);
        }
      push (r);
      break;
    case '!':
      for (count = as_count (&b); count > 1; count--)
        scale (&r, count, 0);
      push (r);
      break;
    case 'g':
      while (b.size != 0)
        {
          divide (&a, &b, &q, &r);
          a = b;
          b = r;
        }
      a.negative = 0;
      push (a);
      break;
    case 'p':
      print (&b);
      push (b);
      break;
    case 'd':
      push (b);
      push (b);
      break;
    default:
      complain ("unknown operator");
    }
}

static void
calculate (char *line)
{
  char *word;

  height = 0;
  if (setjmp (next_line))
    return;
  for (word = strtok (line, " \n"); word; word = strtok (NULL, " \n"))
    execute (word);
  while (height > 0)
    print (&stack[--height]);
}

int
main (int argc, char **argv)
{
  char line[512];
  FILE *script = argc == 2 ? fopen (argv[1], "r") : stdin;

  if (script == NULL)
    return 1;
  while (fgets (line, sizeof line, script))
    {
      printf ("> %s", line);
      calculate (line);
    }
  fclose (script);
  return 0;
}
