package check

// half names one side of a transfer.
func (r *Record) half() uint64 {
	if r.Deposit {
		return uint64(r.Number)<<1 | 1
	}
	return uint64(r.Number) << 1
}

// balances adds up the ledger as its mode's reader would, and compares that with the transfers.
func (r *Report) balances(h *History) {
	owed, seen := map[string]int64{}, map[uint64]struct{}{}
	isNew := func(identity uint64) bool {
		_, old := seen[identity]
		seen[identity] = struct{}{}
		return !old
	}
	const bankStage = 1
	h.Logs[Transfers].each(func(_ Place, t *Record) {
		if !t.Corrupt && (t.DiesAt < 0 || t.DiesAt > bankStage) && isNew(t.half()) {
			owed[t.Key] -= t.Cents
			owed[t.Payee] += t.Cents
		}
	})

	clear(seen)
	var total int64
	h.Logs[Ledger].each(func(_ Place, entry *Record) {
		if h.Mode == Transactional || h.Mode == Idempotent && isNew(entry.ID) || h.Mode == AtLeastOnce && isNew(entry.half()) {
			owed[entry.Key] -= entry.Cents
			total += entry.Cents
		}
	})
	if total != 0 {
		r.add(Unbalanced, "the bank's total has changed by %d cents", total)
	}
	for account, cents := range owed {
		if cents != 0 {
			r.add(Unbalanced, "%s is off by %d cents", account, -cents)
		}
	}
}
