__attribute__((optimize("O0"))) void spin(unsigned turns) { while (turns--) {} }
