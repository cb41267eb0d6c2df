package sizing

import (
	"math"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/describe"
)

func TestAMonthOfWorkersAndOfTokens(t *testing.T) {
	var prices Prices
	if err := prices.Set(" h200 = 3.2,HOST=0.002"); err != nil {
		t.Fatal(err)
	}
	q := Question{Rate: 0.01, HostPrice: prices.Host}
	choice := &Choice{GPUsPerWorker: 8, HostGiB: 1000, GPUPrice: prices.Of("H200")}
	// A session has 10 requests, each of 50,000 tokens in and 200 out. A request costs 0.015 + 0.0135 + 0.003.
	trace, api := workload.Totals{Sessions: 2, Requests: 20, Input: 1_000_000, Output: 4000}, APIPrices{3, 0.3, 15}
	near := func(what string, got *float64, want float64) {
		if got == nil || math.Abs(*got-want) > 1e-6 {
			t.Errorf("%s costs %v, want %v", what, got, want)
		}
	}
	size := q.SizeOf(choice, 3)
	near("a month of workers", size.CostPerMonth, 730*(24*3.2+3000*0.002))
	near("a month at a rate", &q.APICost(api, trace, 0.9).CostPerMonth, 0.1*730*3600*0.0315)
	if size.GPUs != 24 || size.CostPerUserMonth != nil {
		t.Errorf("without people, the size is %+v", size)
	}

	q.UsersDay = &describe.UsersDay{Users: 50, Requests: 16_800}
	near("a person's workers", q.SizeOf(choice, 3).CostPerUserMonth, 730*82.8/50)
	near("a person's tokens", q.APICost(api, trace, 0.9).CostPerUserMonth, 730*500*0.0315/50) // 16,800 a weekday are 500 an hour
	if unpriced := q.SizeOf(&Choice{GPUsPerWorker: 2}, 3); unpriced.Rank() != 6 || unpriced.CostPerMonth != nil {
		t.Errorf("without prices, the size is %+v", unpriced)
	}
}

func TestAFaultyPriceIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"3.20": "NAME=PRICE", "H200=3,20": "a point for decimals", "H200=$3": "without a currency", "H200=NaN": "no price", "H200=-1": "no price",
		"H200=0": "above 0", "H200=1,h200=2": "two prices", "host=1,host=2": "two prices", "": "NAME=PRICE",
	} {
		if err := new(Prices).Set(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("--price %q: %v, want %q", text, err, want)
		}
	}
	for text, want := range map[string]string{"3,15": "three prices", "3,15,0.3": "the order", "3,x,15": "no price", "3,0.3,Inf": "no price"} {
		if err := new(APIPrices).Set(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("--api-price %q: %v, want %q", text, err, want)
		}
	}
}
