package units

import "time"

// Unix returns t as every log holds it: seconds since 1970, to the microsecond.
func Unix(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }
