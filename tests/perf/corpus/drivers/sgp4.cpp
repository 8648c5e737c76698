// Propagates made-up low, resonant and deep-space orbits, and converts their states and dates.
#include "SGP4.h"
#include "driver.h"

using namespace SGP4Funcs;

static void follow(elsetrec &satellite) {
  for (double minutes = -1500; minutes < 6000; minutes += 613) {
    double r[3], v[3], e[11] = {};
    if (!sgp4(satellite, minutes, r, v)) {
      printf("error %d\n", satellite.error);
      continue;
    }
    rv2coe_SGP4(r, v, satellite.mus, e[0], e[1], e[2], e[3], e[4], e[5], e[6], e[7], e[8], e[9],
                e[10]);
    show("position", r, sizeof r), show("velocity", v, sizeof v), show("elements", e, sizeof e);
  }
}

int main() {
  const double revolutions[] = {16.3, 15.5, 13, 6, 2.006, 1.0027};
  for (int round = 0; round < 120; round++) {
    elsetrec satellite = {};
    double motion = revolutions[round % COUNT(revolutions)];
    double eccentricity = motion == 2.006 ? 0.5 + uniform() / 4 : uniform() * (0.17 - motion / 100);
    double inclination = uniform() * (round % 5 ? 3 : 0.1), node = 6 * uniform();
    sgp4init(static_cast<gravconsttype>(below(3)), round % 7 ? 'i' : 'a', "00001",
             20000 + 41.5 * round, 1e-4, 0, 0, eccentricity, round / 20.0, inclination, 2.5,
             motion * M_PI / 720, node, satellite);
    follow(satellite);

    double day, fraction, second, anomaly, mean;
    int date[5];
    jday_SGP4(1960 + round, 1 + round % 12, 1 + round % 28, round % 24, 7, 8.5, day, fraction);
    invjday_SGP4(day, fraction, date[0], date[1], date[2], date[3], date[4], second);
    newtonnu_SGP4(round / 60.0, 0.7, anomaly, mean);
    printf("%a %a %a %a ", gstime_SGP4(day), second, anomaly, mean);
    show("date", date, sizeof date);
  }
  char first[130] = "1 12345U 20001A   20123.50000000  .00001200  00000-0  34000-4 0  9990";
  char second[130] = "2 12345  51.6000 210.1000 0012000  80.5000 279.7000 15.49000000 12340";
  elsetrec satellite = {};
  double start, stop, step;
  twoline2rv(first, second, 'c', 'e', 'i', wgs72, start, stop, step, satellite);
  follow(satellite);
}
