import "statistics"

local module stats = statistics f64

-- | The standard deviation of each row of a grey image.
entry row_contrast [h] (image: [h][]u8) : [h]f64 =
  map (\row -> f64.sqrt (stats.describe (map f64.u8 row)).variance) image
