package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/kpipe-go/kpipe/bench/workload"
)

// jvmFlags suit throughput on few cores, and serve every Java peer.
var jvmFlags = []string{"-XX:+UseParallelGC", "-Xmx1g"}

// jdk builds and runs the programs in peers/.
type jdk struct {
	home, version string
	feature       int
}

var releaseVersion = regexp.MustCompile(`(?m)^JAVA_VERSION="((\d+)[^"]*)"`)

// findJDK returns JAVA_HOME's, or else the newest of the one on PATH and those in /usr/lib/jvm.
func findJDK() (newest jdk, err error) {
	homes := []string{os.Getenv("JAVA_HOME")}
	if homes[0] == "" {
		homes, _ = filepath.Glob("/usr/lib/jvm/*") // the pattern is valid
		onPath, _ := exec.LookPath("javac")
		if javac, err := filepath.EvalSymlinks(onPath); err == nil {
			homes = append(homes, filepath.Dir(filepath.Dir(javac)))
		}
	}
	for _, home := range homes {
		release, _ := os.ReadFile(filepath.Join(home, "release"))
		match := releaseVersion.FindStringSubmatch(string(release))
		if _, err := os.Stat(filepath.Join(home, "bin", "javac")); err != nil || match == nil {
			continue
		}
		if feature, _ := strconv.Atoi(match[2]); feature > newest.feature {
			newest = jdk{home, match[1], feature}
		}
	}
	if newest.feature < 17 {
		return jdk{}, errors.New("the Java peers need a JDK, 17 or later: install one, set JAVA_HOME, or leave them out with -programs")
	}
	return newest, nil
}

// peersOut is where Maven builds. Git ignores it.
const peersOut = "peers/target"

// build runs Maven, unless the sources are those of the last build.
func (j jdk) build(ctx context.Context) error {
	sources, err := digestFiles("peers", "proto", "../proto")
	if err != nil {
		return err
	}
	stamp := filepath.Join(peersOut, "built-"+sources)
	if _, err := os.Stat(stamp); err == nil {
		return nil
	}
	log.Print("building the Java peers")
	out, err := filepath.Abs(peersOut)
	if err = errors.Join(err, os.RemoveAll(peersOut)); err != nil {
		return err
	}
	maven := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--file", "peers/pom.xml", "-Dout="+out, "package")
	maven.Env = append(os.Environ(), "JAVA_HOME="+j.home)
	if text, err := maven.CombinedOutput(); err != nil {
		return fmt.Errorf("build the Java peers with Maven: %w\n%s", err, text)
	}
	return os.WriteFile(stamp, nil, 0o644)
}

func digestFiles(roots ...string) (string, error) {
	hash := sha256.New()
	for _, root := range roots {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == filepath.Base(peersOut) {
				return filepath.SkipDir
			}
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := os.ReadFile(path)
			fmt.Fprintf(hash, "%s %d %s", path, len(text), text)
			return err
		})
		if err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil)), nil
}

// command runs a module of peers/ on a job, with scratch for its temporary files.
func (j jdk) command(module, scratch string, job workload.Job) *exec.Cmd {
	var hiccupEvery int
	if job.Failures == workload.Hiccups {
		hiccupEvery = workload.HiccupEvery
	}
	properties := fmt.Sprintf("brokers=%s group=%s input=%s output=%s receipts=%s transactional=%t untyped=%t "+
		"wait=PT%fS workers=%d hiccupEvery=%d callers=%d tuned=%t live=%t partitions=%d keys=%d",
		strings.Join(job.Brokers, ","), job.Group, job.Input, job.Output, job.Receipts, job.Transactional, job.Event == workload.Untyped,
		job.Wait.Seconds(), job.Workers, hiccupEvery, job.Callers, job.Tuned, job.Live, job.PartitionCount(), workload.Customers)

	cmd := exec.Command(filepath.Join(j.home, "bin", "java"), jvmFlags...)
	for property := range strings.FieldsSeq(properties) {
		cmd.Args = append(cmd.Args, "-Djob."+property)
	}
	cmd.Args = append(cmd.Args, "-Djava.io.tmpdir="+scratch, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-classpath", fmt.Sprintf("%[1]s/*:%[1]s/lib/*", filepath.Join(peersOut, module)), "peers.Main")
	return cmd
}
