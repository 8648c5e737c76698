__asm__(".pushsection .rodata\n.global blob\nblob: .incbin \"entry.c\", 0, 6\n.byte 0\n.popsection");
