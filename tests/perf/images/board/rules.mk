# A Makefile sets ARCH and SOURCES, and perhaps LIBRARY_SOURCES, before it includes this.
OPTIMIZE ?= -Os -ffunction-sections -fdata-sections
COLLECT ?= -Wl,--gc-sections
CPPFLAGS += -I. -Iboard -MMD
CFLAGS = $(ARCH) $(OPTIMIZE) -g

objects = $(addsuffix .o,$(basename $(1)))
OBJECTS = $(call objects,$(SOURCES))
LIBRARY = $(if $(LIBRARY_SOURCES),libvendor.a)

app.elf: $(OBJECTS) $(LIBRARY)
	$(CC) $(CFLAGS) $(COLLECT) $(LDFLAGS) -Wl,-Map=app.map $^ $(LDLIBS) -o $@

libvendor.a: $(call objects,$(LIBRARY_SOURCES))
	rm -f $@
	$(AR) rcs $@ $^

%.o: %.c
	$(CC) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

%.o: %.S
	$(CC) $(CPPFLAGS) $(ARCH) -g -c $< -o $@

-include $(patsubst %.o,%.d,$(call objects,$(SOURCES) $(LIBRARY_SOURCES)))
