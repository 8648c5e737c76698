int main(void);

void _start(void) {
  int status = main();
  __asm__ volatile("mov r0, %0; movs r7, #1; svc 0" : : "r"(status) : "r0");
}
