package schema

// RelayAdvice explains what a RelayDetector has found.
const RelayAdvice = "answers with the pages of several workers in turn, as a router or a load balancer does; scrape each worker at its own address"

// A RelayDetector follows the rows of one target, to tell whether several
// processes take turns in answering there. The zero value is ready.
type RelayDetector struct {
	started, queries float64
	// Changes counts the rows that cannot be of the same process as the one before.
	Changes   int
	sawReturn bool
}

// Add takes the next row.
func (d *RelayDetector) Add(row *ScrapeRow) {
	if row.Error != "" {
		// A worker that restarts is away in between, and begins anew.
		d.started, d.queries = 0, 0
		return
	}
	queries := 0.0
	if row.Queries != nil {
		queries = *row.Queries
	}
	if queries < d.queries || d.started != 0 && row.StartedUnix != d.started {
		d.Changes++
	}
	// No restart goes back in time. A second allows for a clock that is set.
	d.sawReturn = d.sawReturn || row.StartedUnix != 0 && row.StartedUnix < d.started-1
	d.started, d.queries = row.StartedUnix, queries
}

// Relayed reports whether the rows changed more than a restart between two scrapes explains.
func (d *RelayDetector) Relayed() bool { return d.sawReturn || d.Changes > 2 }
