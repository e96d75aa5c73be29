#pragma once

#include <thread>

#include "runtime/simulated_cuda/driver/work.h"

namespace warpstop::simulated_cuda {

/// A graph that is being recorded from a stream, and from those that have waited for its events.
struct Capture {
  /// A call that cannot be captured spoils the whole capture.
  [[noreturn]] void spoil(CUresult result) {
    spoiled = true;
    throw Failure{result};
  }

  std::shared_ptr<Graph> graph;
  CUstreamCaptureMode mode;
  CUstream origin;
  uint64_t id;
  std::thread::id thread = std::this_thread::get_id();
  bool spoiled = false, ended = false;
};

struct Event : Object<Event, CUevent> {
  std::shared_ptr<Context> context;
  unsigned flags = 0;
  TaskRef recorded;
  /// If it was last recorded in a capture: which, and the nodes that it comes after.
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> nodes;
};

class Stream : public Object<Stream, CUstream> {
 public:
  static constexpr int kGreatestPriority = -5;

  Stream(CUcontext owner, unsigned given_flags, int given_priority);

  /// Takes the default streams' handles too. Throws Failure if the stream's context has a fault.
  static std::shared_ptr<Stream> named(CUstream handle);

  /// Queues work, and gives its task. During a capture it adds a node instead, and gives null.
  TaskRef submit(const Work& work);
  void record(const std::shared_ptr<Event>& event);
  /// What the next work would come after. Throws Failure during a capture.
  std::vector<TaskRef> predecessors();

  bool is_legacy() const;
  /// Whether it is ordered with the legacy stream.
  bool is_blocking() const { return (flags & CU_STREAM_NON_BLOCKING) == 0; }

  CUctx_st* const made_in;  ///< which may be a green context
  const std::shared_ptr<Context> context;
  const unsigned flags;
  const int priority;
  const uint64_t id;
  std::map<CUstreamAttrID, CUstreamAttrValue> attributes;
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> captured_last;

 private:
  TaskRef last_;
};

/// Waits as a synchronous call does, and throws the context's fault.
void wait_for(const std::vector<TaskRef>& tasks, const Context& context);
/// With its events.
void destroy_streams(const Context& context);

// In capture.cpp.

/// The streams that are being captured.
std::set<std::shared_ptr<Stream>>& captured_streams();
void capture_work(Stream& stream, const Work& work);
/// Makes a stream a part of the capture in which an event was recorded.
void join_capture(Stream& stream, const Event& event);
/// For a call that is unsafe during any capture whose mode, and this thread's, forbid such calls.
void refuse_during_capture();
/// For a call that would wait for a context's streams, or only for those that are ordered with the legacy stream.
void refuse_while_captured(const Context& context, bool only_blocking = false);

}  // namespace warpstop::simulated_cuda
