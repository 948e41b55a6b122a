// picture ppm|y4m SIZE FRAMES: writes moving rings with some noise, for a codec to work on.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void write_plane(int width, int height, int frame) {
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const int moved = x + 3 * frame;
      putchar((moved * moved + y * y) / 256 % 224 + rand() % 16);
    }
  }
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const int size = atoi(argv[2]);
  if (strcmp(argv[1], "ppm") == 0) {
    printf("P6 %d %d 255\n", size, size);
    write_plane(3 * size, size, 0);
    return 0;
  }
  printf("YUV4MPEG2 W%d H%d F30:1 Ip C420jpeg\n", size, size);
  for (int frame = 0; frame < atoi(argv[3]); ++frame) {
    puts("FRAME");
    write_plane(size, size, frame);
    write_plane(size / 2, size, frame);  // both planes of colour
  }
}
