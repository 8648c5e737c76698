*included.o(.text*)
