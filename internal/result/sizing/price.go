package sizing

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/workload"
)

const (
	// HoursAMonth is a twelfth of a year.
	HoursAMonth    = 730
	weekdaysAMonth = HoursAMonth / 24.0 * 5 / 7
	highestPrice   = 1e9
	hostName       = "host"
)

// Prices is the value of --price. All are for an hour.
type Prices struct {
	GPUs []GPUPrice
	// Host is for a GiB.
	Host *float64
}

// A GPUPrice names a GPU, or an engine profile that names none.
type GPUPrice struct {
	Name  string
	Price float64
}

// Set adds prices, given as NAME=PRICE with commas between them.
func (p *Prices) Set(text string) error {
	for pair := range strings.SplitSeq(text, ",") {
		name, number, found := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		if !found || name == "" {
			return errors.New("write NAME=PRICE, with a point for decimals, as in H200=3.20,B200=5.50,host=0.002")
		}
		isHost := strings.EqualFold(name, hostName)
		switch price, err := parsePrice(number); {
		case err != nil:
			return err
		case isHost && p.Host != nil || p.Of(name) != nil:
			return fmt.Errorf("%s has two prices", name)
		case isHost:
			p.Host = &price
		case price == 0:
			return fmt.Errorf("the price of %s must be above 0", name)
		default:
			p.GPUs = append(p.GPUs, GPUPrice{name, price})
		}
	}
	return nil
}

func parsePrice(text string) (float64, error) {
	price, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(price >= 0 && price <= highestPrice) {
		return 0, fmt.Errorf("%q is no price: write a plain number, without a currency", text)
	}
	return price, nil
}

// Of returns the price under a name, or nil. A GPU of the built-in table may be spelt in any way that --gpu-type takes.
func (p *Prices) Of(name string) *float64 {
	spelt := func(name string) string {
		if gpu, ok := predict.FindGPU(name); ok {
			return gpu.Name
		}
		return strings.ToLower(name)
	}
	if i := slices.IndexFunc(p.GPUs, func(g GPUPrice) bool { return spelt(g.Name) == spelt(name) }); i >= 0 {
		return &p.GPUs[i].Price
	}
	return nil
}

func (*Prices) String() string { return "" }

// Type names the value in --help.
func (*Prices) Type() string { return "NAME=P,..." }

// SizeOf returns what so many workers of a choice cost.
func (q *Question) SizeOf(c *Choice, workers int) Size {
	size := Size{Workers: workers, GPUs: workers * c.GPUsPerWorker}
	if c.GPUPrice != nil {
		size.CostPerMonth = new(HoursAMonth * (float64(size.GPUs)**c.GPUPrice + float64(workers)*c.HostGiB*stats.Or(q.HostPrice, 0)))
		size.CostPerUserMonth = q.perUser(*size.CostPerMonth)
	}
	return size
}

func (q *Question) perUser(cost float64) *float64 {
	if q.UsersDay == nil {
		return nil
	}
	return stats.Ratio(cost, q.UsersDay.Users)
}

// APIPrices is the value of --api-price. All are for a million tokens.
type APIPrices struct {
	Input  float64 `json:"input"`
	Cached float64 `json:"cached"`
	Output float64 `json:"output"`
}

// Set parses IN,CACHED,OUT.
func (p *APIPrices) Set(text string) (err error) {
	numbers := strings.Split(text, ",")
	if len(numbers) != 3 {
		return errors.New("write three prices, with a point for decimals, as in 3,0.30,15")
	}
	for i, price := range []*float64{&p.Input, &p.Cached, &p.Output} {
		if *price, err = parsePrice(numbers[i]); err != nil {
			return err
		}
	}
	if p.Cached > p.Input {
		return errors.New("a cached token costs more than an uncached one here; the order is input, cached input, output")
	}
	return nil
}

func (*APIPrices) String() string { return "" }

// Type names the value in --help.
func (*APIPrices) Type() string { return "IN,CACHED,OUT" }

// An APICost is what a month's tokens would cost at an API whose cache loses nothing.
type APICost struct {
	Prices           APIPrices `json:"prices"`
	InputTokens      float64   `json:"input_tokens_per_month"`
	OutputTokens     float64   `json:"output_tokens_per_month"`
	HitRatio         float64   `json:"prefix_cache_hit_ratio"`
	CostPerMonth     float64   `json:"cost_per_month"`
	CostPerUserMonth *float64  `json:"cost_per_user_month"`
}

// APICost takes a month of the people's weekdays, or without people one of the rate around the clock.
func (q *Question) APICost(prices APIPrices, trace workload.Totals, hitRatio float64) *APICost {
	requests := q.Rate * HoursAMonth * 3600 * float64(trace.Requests) / float64(trace.Sessions)
	if q.UsersDay != nil {
		requests = float64(q.UsersDay.Requests) * weekdaysAMonth
	}
	times := requests / float64(trace.Requests)
	c := &APICost{Prices: prices, InputTokens: times * float64(trace.Input), OutputTokens: times * float64(trace.Output), HitRatio: hitRatio}
	c.CostPerMonth = (c.InputTokens*(hitRatio*prices.Cached+(1-hitRatio)*prices.Input) + c.OutputTokens*prices.Output) / 1e6
	c.CostPerUserMonth = q.perUser(c.CostPerMonth)
	return c
}
