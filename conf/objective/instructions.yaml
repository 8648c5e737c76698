# IR instructions, against clang -Oz.
name: instructions
