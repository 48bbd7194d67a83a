# Sourced from the repository's root by scripts that need a Kafka of their own.
# They call stop_kafka on exit.

kafka_port=${KAFKA_PORT:-23092}
kafka_pid=

kafka_listens() { (: <>"/dev/tcp/127.0.0.1/$kafka_port") 2>/dev/null; }

# start_kafka DIR returns once Kafka listens, with its data in DIR and its log in DIR.log.
start_kafka() {
	if kafka_listens; then
		echo "port $kafka_port is in use: set KAFKA_PORT to another" >&2
		return 1
	fi
	scripts/kafka "$1" "$kafka_port" >"$1.log" 2>&1 &
	kafka_pid=$!
	local deadline=$((SECONDS + 600)) # the first start downloads Kafka
	until kafka_listens; do
		if ((SECONDS > deadline)) || ! kill -0 "$kafka_pid" 2>/dev/null; then
			cat "$1.log" >&2
			echo "Kafka did not start" >&2
			return 1
		fi
		sleep 1
	done
}

stop_kafka() {
	[[ $kafka_pid ]] || return 0
	kill -KILL "$kafka_pid" 2>/dev/null || true # its data is not kept
	wait "$kafka_pid" 2>/dev/null || true
	kafka_pid=
}
