// Writes a short video in YUV4MPEG2, with edges, slopes, noise and motion, for an encoder to work
// on.
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 192, HEIGHT = 128, FRAMES = 6 };

int main(void) {
  printf("YUV4MPEG2 W%d H%d F25:1 Ip A1:1 C420jpeg\n", WIDTH, HEIGHT);
  for (int frame = 0; frame < FRAMES; ++frame) {
    printf("FRAME\n");
    for (int plane = 0; plane < 3; ++plane) {
      const int step = plane == 0 ? 1 : 2;
      for (int y = 0; y < HEIGHT; y += step) {
        for (int x = 0; x < WIDTH; x += step) {
          const int u = x * 4 + frame * (y / 8 - 5), v = y * 4 + frame * (x / 20);
          const int detail = x < 64 ? 0 : (u / 29 + v / 41) % 2 * 70 + rand() % (y / 6 + 1);
          putchar((u * u + v * v) / 3000 % 150 + detail + plane * 5);
        }
      }
    }
  }
}
