/* A data logger that replaces its files, remounts, and reads them back. */
#include "lfs.h"
#include "report.h"

extern const struct lfs_config flash;

static lfs_t fs;
static uint8_t cache[64], written[2600], found[2600];
static const struct lfs_file_config opening = {.buffer = cache};

static void save(const char *name, int size, uint32_t stamp) {
  lfs_file_t file;
  REQUIRE(!lfs_file_opencfg(&fs, &file, "new", LFS_O_WRONLY | LFS_O_CREAT, &opening));
  REQUIRE(lfs_file_write(&fs, &file, written, size + 7) == size + 7);
  REQUIRE(!lfs_file_truncate(&fs, &file, size) && !lfs_file_close(&fs, &file));
  REQUIRE(!lfs_setattr(&fs, "new", 't', &stamp, sizeof stamp) && !lfs_rename(&fs, "new", name));
}

static void compare(const char *name, int size) {
  lfs_file_t file;
  uint32_t stamp;
  int skip = random_word() % size;
  REQUIRE(!lfs_file_opencfg(&fs, &file, name, LFS_O_RDONLY, &opening));
  REQUIRE(lfs_file_seek(&fs, &file, skip, LFS_SEEK_SET) == skip);
  REQUIRE(lfs_file_read(&fs, &file, found, sizeof found) == size - skip);
  REQUIRE(!lfs_file_close(&fs, &file) && !memcmp(found, written + skip, size - skip));
  REQUIRE(lfs_getattr(&fs, name, 't', &stamp, sizeof stamp) == sizeof stamp);
  record_word(stamp);
}

static void list(const char *path) {
  lfs_dir_t dir;
  struct lfs_info info;
  REQUIRE(!lfs_dir_open(&fs, &dir, path));
  while (lfs_dir_read(&fs, &dir, &info) > 0) {
    record_text(info.name);
    if (info.type == LFS_TYPE_REG) record_word(info.size);
  }
  REQUIRE(!lfs_dir_close(&fs, &dir));
}

int main(void) {
  REQUIRE(!lfs_format(&fs, &flash) && !lfs_mount(&fs, &flash) && !lfs_mkdir(&fs, "log"));
  for (int round = 0; round < 60; round++) {
    char name[] = {'l', 'o', 'g', '/', 'a' + random_word() % 6, 0};
    int size = 1 + random_word() % (round & 1 ? 2500 : 50);
    random_bytes(written, size + 7);
    save(name, size, random_word());
    REQUIRE(!lfs_unmount(&fs) && !lfs_mount(&fs, &flash));
    compare(name, size);
    REQUIRE(lfs_remove(&fs, "log") == LFS_ERR_NOTEMPTY);
    if (round % 7 == 0) REQUIRE(!lfs_remove(&fs, name));
    list("log");
    record_word(lfs_fs_size(&fs));
  }
  return verdict(0xc47701ff);
}
