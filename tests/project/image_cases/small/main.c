unsigned checksum(const char *text, int mode), mix(unsigned value), scale(unsigned value);

const char *volatile input = "123456789";

int main(void) {
  unsigned sum = checksum(input, 0);
  return sum != 0xcbf43926 || mix(sum) == sum || scale(sum) != sum / 8 * 3;
}
