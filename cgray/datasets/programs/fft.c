/* Synthesises noisy tones, finds them again with a windowed FFT and low-pass
   filters the signal.  Arguments: size, then frequency:amplitude pairs. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define TAU   6.283185307179586
#define NMAX  4096
#define NBAND 16

typedef struct { double re, im; } cplx;

static double x[NMAX];
static cplx   z[NMAX], tw[NMAX/2];

static cplx cmul(cplx a, cplx b)
{
   cplx c;
   c.re = a.re*b.re - a.im*b.im;
   c.im = a.re*b.im + a.im*b.re;
   return c;
}

static double power(cplx a) { return a.re*a.re + a.im*a.im; }

static double flat(double t)     { (void) t; return 1.0; }
static double triangle(double t) { return 1.0 - fabs(2.0*t - 1.0); }
static double hann(double t)     { return 0.5 - 0.5*cos(TAU*t); }

static int reversed(int i, int n)
{
   int r = 0;
   for (; n > 1; n >>= 1, i >>= 1) r = r << 1 | (i & 1);
   return r;
}

/* Decimation in frequency, so the reordering comes last. */
static void fft(cplx *a, int n, int inverse)
{
   int half, i, j, k;
   cplx d, w;

   for (half = n/2; half >= 1; half /= 2)
      for (k = 0; k < half; k++) {
         w = tw[k*(n/2/half)];
         if (inverse) w.im = -w.im;
         for (i = k; i < n; i += 2*half) {
            j = i + half;
            d.re = a[i].re - a[j].re;   a[i].re += a[j].re;
            d.im = a[i].im - a[j].im;   a[i].im += a[j].im;
            a[j] = cmul(d, w);
         }
      }
   for (i = 0; i < n; i++)
      if ((j = reversed(i, n)) > i) { d = a[i]; a[i] = a[j]; a[j] = d; }
   if (inverse)
      for (i = 0; i < n; i++) { a[i].re /= n; a[i].im /= n; }
}

static double spectrum(int n, double (*window)(double))
{
   double w, gain = 0.0;
   int i;

   for (i = 0; i < n; i++) {
      w = window((double) i/n);
      gain += w;
      z[i].re = w*x[i];
      z[i].im = 0.0;
   }
   fft(z, n, 0);
   return gain;
}

static void analyse(const char *name, int n, double (*window)(double))
{
   double band[NBAND] = {0.0}, l, c, r, gain = spectrum(n, window);
   int k;

   printf("%s window, gain %.2f\n", name, gain/n);
   for (k = 1; k < n/2; k++) {
      band[k*2*NBAND/n] += power(z[k]);
      l = sqrt(power(z[k-1]));
      c = sqrt(power(z[k]));
      r = sqrt(power(z[k+1]));
      if (c > l && c > r && 2.0*c/gain > 0.1)   /* a parabola places the peak between bins */
         printf("  peak %9.3f  amplitude %.3f  phase %6.2f\n",
                k + 0.5*(l - r)/(l - 2.0*c + r), 2.0*c/gain, atan2(z[k].im, z[k].re));
   }
   for (k = 0; k < NBAND; k++) printf(" %.1f", 10.0*log10(band[k]));
   printf(" dB\n");
}

static void lowpass(int n, int cutoff)
{
   double e, sum = 0.0;
   int i;

   spectrum(n, flat);
   for (i = cutoff + 1; i < n - cutoff; i++) z[i].re = z[i].im = 0.0;
   fft(z, n, 1);
   for (i = 0; i < n; i++) {
      e = z[i].re - x[i];
      sum += e*e;
      if (i % (n/32) == 0) printf("%5d %9.4f %9.4f\n", i, x[i], z[i].re);
   }
   printf("cutoff %d removes %.5f rms\n", cutoff, sqrt(sum/n));
}

int main(int argc, char *argv[])
{
   int i, k, n = argc > 1 ? atoi(argv[1]) : 1024;
   long seed = 271;
   double f, a;

   if (n < 64 || n > NMAX) n = NMAX;
   while (n & (n - 1)) n &= n - 1;
   printf("%d points\n", n);

   for (k = 0; k < n/2; k++) {
      tw[k].re =  cos(TAU*k/n);
      tw[k].im = -sin(TAU*k/n);
   }
   for (i = 0; i < n; i++) {
      seed = (seed*1237 + 911) % 1000003;
      x[i] = 0.4*(seed/1000003.0 - 0.5);
   }
   for (k = 2; k < argc; k++) {
      if (sscanf(argv[k], "%lf:%lf", &f, &a) != 2)
         printf("cannot read tone %s\n", argv[k]);
      else if (f <= 0.0 || f >= n/2)
         printf("tone %.1f is out of range\n", f);
      else
         for (i = 0; i < n; i++) x[i] += a*sin(TAU*f*i/n + k);
   }

   analyse("flat", n, flat);
   analyse("triangle", n, triangle);
   analyse("hann", n, hann);
   lowpass(n, n/16);
   lowpass(n, n/2);
   return 0;
}
