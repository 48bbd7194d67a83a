package state

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

const (
	commitPrefix  = "kpipe/"
	commitVersion = 1
)

// Commit is the metadata of a committed offset. It is ASCII, since the broker
// holds it as a string: kpipe/1?dedup=1798905600000&topic=<32 hex digits>.
type Commit struct {
	// TopicID tells a topic from a later one of the same name.
	TopicID [16]byte
	// OldestMark is the Unix millisecond from which the dedup topic is still
	// needed. 0 says nothing.
	OldestMark int64
}

func (c Commit) String() string {
	fields := url.Values{"topic": {hex.EncodeToString(c.TopicID[:])}}
	if c.OldestMark > 0 {
		fields.Set("dedup", strconv.FormatInt(c.OldestMark, 10))
	}
	return fmt.Sprintf("%s%d?%s", commitPrefix, commitVersion, fields.Encode())
}

// ParseCommit reports ours=false for metadata that kpipe did not write.
func ParseCommit(metadata string) (c Commit, ours bool, err error) {
	rest, hasPrefix := strings.CutPrefix(metadata, commitPrefix)
	digits, query, _ := strings.Cut(rest, "?")
	version, versionErr := strconv.Atoi(digits)
	if !hasPrefix || versionErr != nil {
		return Commit{}, false, nil
	}
	if err := checkVersion("the commit metadata", version, commitVersion); err != nil {
		return Commit{}, true, err
	}

	fields, queryErr := url.ParseQuery(query)
	id, idErr := hex.DecodeString(fields.Get("topic"))
	var markErr error
	if fields.Has("dedup") {
		c.OldestMark, markErr = strconv.ParseInt(fields.Get("dedup"), 10, 64)
	}
	if errors.Join(queryErr, idErr, markErr) != nil || len(id) != len(c.TopicID) || c.OldestMark < 0 {
		return Commit{}, true, fmt.Errorf("the commit metadata %q is corrupt", metadata)
	}
	c.TopicID = [16]byte(id)
	return c, true, nil
}
