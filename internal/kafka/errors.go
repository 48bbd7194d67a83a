package kafka

import (
	"errors"
	"slices"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

var (
	// ErrOutcomeUnknown marks a transaction that may or may not have committed.
	ErrOutcomeUnknown = errors.New("the commit was asked for, but not confirmed")

	errNotMember = errors.New("this instance is no longer a member of the group")
	errTwin      = errors.New("its transactions are fenced again and again, so another process probably has the same id: " +
		"give each instance its own KPIPE_INSTANCE_ID")
	errSettings = errors.New("the Kafka settings do not fit together")
	errClosed   = errors.New("the producer was closed")
)

func hasCode(err error, codes ...confluent.ErrorCode) bool {
	kafkaErr, ok := errors.AsType[confluent.Error](err)
	return ok && slices.Contains(codes, kafkaErr.Code())
}

// IsPermanent reports whether trying again is useless until a person acts.
func IsPermanent(err error) bool {
	return errors.Is(err, errTwin) || errors.Is(err, errSettings) || hasCode(err,
		confluent.ErrTopicAuthorizationFailed, confluent.ErrGroupAuthorizationFailed,
		confluent.ErrClusterAuthorizationFailed, confluent.ErrTransactionalIDAuthorizationFailed,
		confluent.ErrMsgSizeTooLarge, confluent.ErrRecordListTooLarge, confluent.ErrInvalidRecord,
		confluent.ErrInvalidTimestamp, confluent.ErrInvalidTransactionTimeout, confluent.ErrOffsetMetadataTooLarge,
		confluent.ErrUnknownTopic, confluent.ErrTopicException, confluent.ErrUnsupportedFeature,
		confluent.ErrPolicyViolation, confluent.ErrInvalidConfig, confluent.ErrInvalidReplicationFactor,
		confluent.ErrFencedInstanceID)
}

// IsMembership reports whether offsets were refused because the group has
// moved on, which is routine during a rebalance.
func IsMembership(err error) bool {
	return errors.Is(err, errNotMember) || hasCode(err,
		confluent.ErrIllegalGeneration, confluent.ErrUnknownMemberID, confluent.ErrRebalanceInProgress,
		confluent.ErrStaleMemberEpoch, confluent.ErrFencedMemberEpoch, confluent.ErrAssignmentLost)
}

func isFenced(err error) bool {
	return hasCode(err, confluent.ErrFenced, confluent.ErrProducerFenced, confluent.ErrInvalidProducerEpoch)
}

// orNil turns the binding's "no error" value into nil.
func orNil(err confluent.Error) error {
	if err.Code() == confluent.ErrNoError {
		return nil
	}
	return err
}
