package wire

// Parsed returns how many plain token events did not match the pattern.
func (d *Decoder) Parsed() uint32 { return d.parsed.Load() }
