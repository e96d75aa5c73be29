// Each function serves one request, or throws an Error.
#pragma once

#include "runtime/debugger/session.h"

namespace warpstop::debugger {

api::Breakpoint serve(Session& session, const api::SetBreakpoint& request);
api::Breakpoint serve(Session& session, const api::SetCondition& request);
api::BreakpointList serve(Session& session, const api::ListBreakpoints& request);
api::ChangedBreakpoints serve(Session& session, const api::ChangeBreakpoints& request);
api::Numbered serve(Session& session, const api::LastNumber& request);
api::Remedied serve(Session& session, const api::Remedy& request);
api::Suppressed serve(Session& session, const api::Suppress& request);

api::RunState serve(Session& session, const api::Execute& request);
api::Settings serve(Session& session, const api::Settings& request);
api::Slicing serve(Session& session, const api::UseSlices& request);
api::Recording serve(Session& session, const api::UseRecording& request);
api::Snapshot serve(Session& session, const api::SaveSnapshot& request);
inline api::LaunchCounts serve(Session& session, const api::CountLaunches&) { return session.launches.report(); }

/// The requests that check launches instead of debugging them.
template <typename Check>
requires requires(Core& core, Check request) { handler_for(core, request); }
typename Check::Result serve(Session& session, const Check& request) {
  session.check = handler_for(session, request);
  session.reporter.interest_changed();
  if constexpr (std::is_same_v<Check, typename Check::Result>) return request;
  return {};
}

api::Selection serve(Session& session, const api::SelectThread& request);
api::Kernels serve(Session& session, const api::ListKernels& request);
api::Devices serve(Session& session, const api::ListDevices& request);
api::ThreadGroups serve(Session& session, const api::ListThreads& request);
api::Blocks serve(Session& session, const api::ListBlocks& request);
api::Warps serve(Session& session, const api::ListWarps& request);
api::SelectedFrame serve(Session& session, const api::SelectFrame& request);
api::Backtrace serve(Session& session, const api::ListFrames& request);
api::HostBacktrace serve(Session& session, const api::ListHostFrames& request);
api::Holder serve(Session& session, const api::FindAllocation& request);

api::Value serve(Session& session, const api::Evaluate& request);
api::Type serve(Session& session, const api::TypeOf& request);
api::Variables serve(Session& session, const api::ListVariables& request);
api::Survey serve(Session& session, const api::SurveyThreads& request);
api::Displays serve(Session& session, const api::UseDisplays& request);
api::Registers serve(Session& session, const api::ListRegisters& request);
api::MemoryDump serve(Session& session, const api::Examine& request);
api::MemoryBytes serve(Session& session, const api::AccessMemory& request);
api::ValueLog serve(Session& session, const api::ListValues& request);
api::Explanation serve(Session& session, const api::Explain& request);
api::Words serve(Session& session, const api::CompleteWord& request);

api::Done serve(Session& session, const api::FlushDprintf& request);
api::HeatMap serve(Session& session, const api::Plot& request);
api::DumpedArray serve(Session& session, const api::DumpArray& request);
api::DumpedBytes serve(Session& session, const api::DumpBytes& request);

api::Listing serve(Session& session, const api::ListSource& request);
api::Places serve(Session& session, const api::FindPlaces& request);
api::SourceFile serve(Session& session, const api::CurrentSource& request);
api::Directories serve(Session& session, const api::UseDirectories& request);
api::Substitutions serve(Session& session, const api::UseSubstitutions& request);
api::Disassembly serve(Session& session, const api::Disassemble& request);
api::Modules serve(Session& session, const api::ListModules& request);

api::Truth serve(Session& session, const api::TestExpression& request);
api::PlainText serve(Session& session, const api::FormatText& request);
api::Done serve(Session& session, const api::DefineCommand& request);
api::Done serve(Session& session, const api::NoteExit& request);
api::NamedAddress serve(Session& session, const api::FindSymbol& request);
api::Matches serve(Session& session, const api::SearchMemory& request);
api::Words serve(Session& session, const api::FindFunctions& request);
api::FrameLayout serve(Session& session, const api::DescribeFrame& request);
api::ScopeLayout serve(Session& session, const api::DescribeScope& request);
api::WarpLanes serve(Session& session, const api::ListLanes& request);
api::Multiprocessors serve(Session& session, const api::CountMultiprocessors& request);

}  // namespace warpstop::debugger
