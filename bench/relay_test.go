package main

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"github.com/kpipe-go/kpipe/internal/testbed"
)

func TestRelayDelaysBothWaysAndNamesItself(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	echo, err := net.Listen("tcp", testbed.Loopback(0))
	must(err)
	defer func() { must(echo.Close()) }()
	go func() {
		if conn, err := echo.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	}()
	r, err := startRelay(t.Context(), echo.Addr().(*net.TCPAddr).Port, roundTrip/2)
	must(err)
	defer r.close()

	conn, err := net.Dial("tcp", r.listener.Addr().String())
	must(err)
	defer func() { must(conn.Close()) }()
	began := time.Now()
	_, err = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(r.theirs))), r.theirs...))
	must(err)
	reply, err := readFrame(conn)
	must(err)
	if took := time.Since(began); took < roundTrip || !bytes.HasSuffix(reply, r.ours) {
		t.Errorf("got %q after %v, want %q after %v", reply, took, r.ours, roundTrip)
	}
}
