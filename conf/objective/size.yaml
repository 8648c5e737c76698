# Bytes of text and data in the object, against clang -Oz.
name: size
