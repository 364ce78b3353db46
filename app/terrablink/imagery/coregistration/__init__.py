"""Co-registration: measuring how far one date lies from another. `registration.measure_shift` is the entry point.

Dates are matched by band-passed edge strength, on which seasons and sensors agree better than on brightness.

1. Windows (`registration`, `tie_points`). Up to 36 windows of 256 px are correlated within 16 px. The shift is their
   median, or a rotation and scale, a plane or a quadratic where that explains them much better. If patches of 64 px
   within the windows agree, that is the answer. Most pairs end here.
2. Wide search (`wide_search`). If few windows match, a region of up to 1,024 px is downsampled and correlated at 33
   combinations of rotation and scale. A large scene tries up to five regions.
3. Refinement (`registration`). Patches are matched under the present guess and fitted again, over ever wider areas.
4. Local warp (`local_warp`). If neighbouring patches still have alike residuals, one is matched every 32 px, or every
   64 px or more on a scene of over 4 megapixels. Those that their neighbours contradict are dropped, and the rest are
   smoothed. Where none matches, as in a flood, a burn or cloud, the warp fades to nothing and the smooth shift holds.

Three rules keep a shift from being invented:

- A match needs a clear, single peak, and agreement over a wide area (`correlation`). Each cell of 16 px has one vote
  however bright its edges are, and the best 32 cells count no more than the next, unless they fill a square of 64 px.
- The result of steps 2 to 4 must be confirmed by whole windows, and a warp must bring four patches in five within a
  pixel.
- A more elaborate shift replaces a simpler one only if the dates then correlate 5% better.

The tuned numbers of all steps are in `params`.
"""
