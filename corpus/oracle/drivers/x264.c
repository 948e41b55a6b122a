// Encodes a few frames of a moving pattern. Arguments: the bit depth, then options and their
// values.
#include <stddef.h>
#include <stdint.h>
#include <x264.h>

enum { WIDTH = 96, HEIGHT = 64, FRAMES = 5 };

static void draw(x264_picture_t* picture, int frame, int depth) {
  for (int plane = 0; plane < picture->img.i_plane; ++plane) {
    const int shift = plane == 0 ? 0 : 1;
    for (int y = 0; y < HEIGHT >> shift; ++y) {
      uint8_t* row = picture->img.plane[plane] + y * picture->img.i_stride[plane];
      for (int x = 0; x < WIDTH >> shift; ++x) {
        const int moved = x + frame * (y / 16);
        const int value = (moved * moved / 9 + (moved ^ y) % (y / 4 + 1) * 9 + frame * 4) % 256;
        if (depth == 8) row[x] = value;
        if (depth > 8) ((uint16_t*)row)[x] = value << (depth - 8);
      }
    }
  }
}

int main(int argc, char** argv) {
  x264_param_t options;
  x264_param_default_preset(&options, "slow", NULL);
  options.i_width = WIDTH;
  options.i_height = HEIGHT;
  options.i_threads = 1;
  options.i_bitdepth = argv[1][0] == '8' ? 8 : 10;
  options.analyse.b_ssim = options.analyse.b_psnr = 1;
  for (int i = 2; i + 1 < argc; i += 2) {
    if (x264_param_parse(&options, argv[i], argv[i + 1]) != 0) return 1;
  }
  x264_t* encoder = x264_encoder_open(&options);
  x264_picture_t in, out;
  const int colours = X264_CSP_I420 | (options.i_bitdepth > 8 ? X264_CSP_HIGH_DEPTH : 0);
  if (encoder == NULL || x264_picture_alloc(&in, colours, WIDTH, HEIGHT) != 0) return 1;
  for (int frame = 0; frame < FRAMES || x264_encoder_delayed_frames(encoder) > 0; ++frame) {
    x264_nal_t* units;
    int count;
    draw(&in, frame, options.i_bitdepth);
    in.i_pts = frame;
    if (x264_encoder_encode(encoder, &units, &count, frame < FRAMES ? &in : NULL, &out) < 0)
      return 1;
  }
  x264_encoder_close(encoder);
}
