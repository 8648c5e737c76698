/* Detects speech in 16-bit audio, a frame at a time. */
#include "signal_processing/complex_bit_reverse.c"
#include "signal_processing/complex_fft.c"
#include "signal_processing/cross_correlation.c"
#include "signal_processing/division_operations.c"
#include "signal_processing/downsample_fast.c"
#include "signal_processing/energy.c"
#include "signal_processing/get_scaling_square.c"
#include "signal_processing/min_max_operations.c"
#include "signal_processing/real_fft.c"
#include "signal_processing/resample_48khz.c"
#include "signal_processing/resample_by_2_internal.c"
#include "signal_processing/resample_fractional.c"
#include "signal_processing/spl_init.c"
#include "signal_processing/vector_scaling_operations.c"
#include "vad/vad_core.c"
#include "vad/vad_filterbank.c"
#include "vad/vad_gmm.c"
#include "vad/vad_sp.c"
/* Two files have a private constant of this name. */
#define kInitCheck kInitCheckAgain
#include "vad/webrtc_vad.c"

#include "driver.h"

int main(int argc, char **argv) {
  int rounds = driver_start(argc, argv);
  int rate = take_integer(), frame = take_integer(), count = take_integer();
  const int16_t *samples = take_bytes(count * sizeof *samples);
  while (rounds--) {
    VadInst *detector;
    REQUIRE(!WebRtcVad_Create(&detector) && !WebRtcVad_Init(detector));
    REQUIRE(!WebRtcVad_set_mode(detector, rounds % 4));
    for (int at = 0; at + frame <= count; at += frame) {
      int speech = WebRtcVad_Process(detector, rate, samples + at, frame);
      REQUIRE(speech >= 0);
      fold(speech);
    }
    /* The adapted model shows errors that are too small to change a decision. */
    const VadInstT *model = (const VadInstT *)detector;
    fold_bytes(model->noise_means, sizeof model->noise_means);
    fold_bytes(model->speech_means, sizeof model->speech_means);
    WebRtcVad_Free(detector);
  }
  return driver_finish();
}
