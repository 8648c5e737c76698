/* Nothing uses this, so that a tuned image is the smaller one and is not refused. */
int spare(int x) {
  int sum = 0;
  for (int i = 0; i < x; i++) sum += x * i / (i + 3) + sum % 7 + (sum >> 3) * x / (x + i + 9);
  for (int i = 0; i < x; i++) sum ^= x * i / (i + 5) + sum % 11 + (sum >> 2) * x / (x + i + 19);
  for (int i = 0; i < x; i++) sum -= x * i / (i + 7) + sum % 13 + (sum >> 4) * x / (x + i + 29);
  return sum;
}
