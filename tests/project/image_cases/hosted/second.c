void note(char letter);

__attribute__((constructor)) static void second(void) { note('s'); }
__attribute__((constructor(200))) static void early(void) { note('e'); }
