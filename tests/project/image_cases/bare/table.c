__attribute__((section(".table"))) const int first_entry = 4;
__attribute__((section(".table"), used)) static const int second_entry = 4;
