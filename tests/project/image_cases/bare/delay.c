void delay(int count) {
  for (int i = 0; i < count; i++) {
  }
}
