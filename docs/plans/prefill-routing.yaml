# Six prefill and two decode workers, simulated: prefill workers in turn, or by
# session. For real workers, list their URLs under "prefill" and "decode".
repeats: 3
defaults:
  prefill-workers: 6
  decode-workers: 2
  rate: 4
  duration: 40s
  warm-start: true
cells:
  - {name: rr, prefill-routing: rr}
  - {name: session, prefill-routing: session}
