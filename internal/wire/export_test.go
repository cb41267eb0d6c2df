package wire

// Parse decodes without the pattern.
func (d *Decoder) Parse(api API, data []byte, e *Event) error { return d.parse(api, data, e) }

// Parsed returns how many plain token events did not match the pattern.
func (d *Decoder) Parsed() uint32 { return d.parsed.Load() }
