unsigned mix(unsigned value) {
  for (int round = 0; round < 4; round++) value = (value ^ value >> 7) * 33 + round;
  return value;
}
