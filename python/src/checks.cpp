#include "check/masks/masks.h"
#include "check/run_check.h"
#include "check/subject.h"
#include "check/suite/scope.h"
#include "python/src/bindings.h"
#include "python/src/calls.h"
#include "python/src/emulator.h"

namespace attnlab::python {
namespace {

using conformance::Abilities;
using conformance::CheckOptions;
using conformance::Judgement;
using conformance::Report;
using conformance::Script;

/// The features that a kind of subject has a way to be given.
struct Offer {
  Features in_all;       ///< what "all" stands for
  Features by_name = 0;  ///< the rest, which released programs were never given
};

constexpr Features formats = ATTNLAB_KV_DTYPE | format_features;
constexpr Offer for_functions{
    original_features & ~Features{ATTNLAB_KV_DTYPE | ATTNLAB_BATCH_INVARIANT},
    later_terms | formats | strided_inputs};
constexpr Offer for_pages{
    original_features & ~Features{ATTNLAB_KV_DTYPE | ATTNLAB_MASK | ATTNLAB_BIAS},
    later_terms | formats | strided_inputs | padded_steps};
constexpr Offer for_caches{ATTNLAB_WINDOW | ATTNLAB_SINK_TOKENS | ATTNLAB_LOCAL_BLOCK |
                               ATTNLAB_SOFTCAP | ATTNLAB_V_DIM | ATTNLAB_LSE,
                           ATTNLAB_LATENT | formats | strided_inputs};

/// `progress` is a switch, or a function of the user's.
conformance::OnProgress progress_for(const nb::object& progress) {
  conformance::OnProgress show = [](const conformance::Progress&) {};
  if (PyCallable_Check(progress.ptr()) != 0) {
    show = [progress](const conformance::Progress& now) {
      progress(now.name, now.done, now.total);
    };
  } else if (nb::cast<bool>(progress)) {
    show = conformance::print_progress(false, [](const std::string& line) {
      nb::module_::import_("builtins")
          .attr("print")(line, nb::arg("end") = "", nb::arg("flush") = true,
                         nb::arg("file") = nb::module_::import_("sys").attr("stderr"));
    });
  }
  return [show](const conformance::Progress& now) {
    check_signals();
    show(now);
  };
}

bool is_handling_ctrl_c() try {
  if (const std::exception_ptr error = std::current_exception()) std::rethrow_exception(error);
  return false;
} catch (const nb::python_error& error) {
  return error.matches(PyExc_KeyboardInterrupt);
} catch (const std::exception&) {
  return false;
}

/// From an attnlab._check.Request.
CheckOptions options_for(nb::handle request, Abilities abilities, Offer offer) {
  const Features possible = offer.in_all | offer.by_name;
  const auto get = [&]<class T>(const char* name, T& value) {
    value = nb::cast<T>(request.attr(name));
  };
  CheckOptions options{.on_progress = progress_for(request.attr("progress")),
                       .is_interrupted = is_handling_ctrl_c};
  conformance::Scope& scope = options.scope;
  Settings pins;
  std::string poison;
  std::vector<std::string> features;
  get("name", abilities.name);
  abilities.max_len =
      nb::cast<std::optional<int64_t>>(request.attr("max_len")).value_or(max_position);
  require_range("max_len", abilities.max_len, 1, max_position);
  get("features", features);
  get("pins", pins);
  get("poison", poison);
  get("seed", scope.seed);
  get("strict", options.strict);
  get("only", options.only);
  get("fuzz", options.fuzz_seconds);
  get("time_limit", options.time_limit);
  get("stop_at_failure", options.stop_at_failure);
  get("fails_on_skipped", options.policy.on_skipped);
  get("fails_on_incomplete", options.policy.on_incomplete);
  get("allow_gaps", options.policy.allowed_gaps);
  get("only_lists", options.only_lists);
  if (const nb::object emulation = request.attr("emulation"); !emulation.is_none()) {
    abilities.is_emulated = true;
    options.further_gaps = [emulation] {
      std::vector<conformance::Gap> gaps;
      for (const auto& [name, reason] : nb::cast<Settings>(emulation.attr("gaps")()))
        gaps.push_back({name, name, reason});
      return gaps;
    };
  }
  if (!nb::cast<bool>(request.attr("diagnose"))) options.diagnosis_seconds = 0;
  within("level", [&] { from_text(nb::cast<std::string>(request.attr("level")), scope.level); });
  within("poison", [&] { from_text(poison, scope.poison); });

  abilities.dtypes = {DType::f32, DType::f16, DType::bf16};
  abilities.offered = possible;
  scope.subject = std::move(abilities);
  Features asked = 0;
  for (const std::string& name : features) {
    if (name != "all") options.named |= parse_features(name);
    asked |= options.named | (parse_features(name) & offer.in_all);
  }
  scope.subject.features = ATTNLAB_WINDOW | ATTNLAB_LSE | asked;
  conformance::pin_axes(scope, pins);
  asked |= conformance::pinned_features(scope);
  if (const Features impossible = asked & ~possible; impossible != 0) {
    throw BadInput("this kind of check cannot try {}", join(feature_names(impossible), ", "));
  }
  scope.subject.features |= asked;
  return options;
}

/// The report's three forms, the smallest case of each diagnosis that has one sequence, and whether
/// Ctrl-C ended the check.
nb::tuple deliver(Report report, nb::handle request) {
  const auto folder = nb::cast<std::optional<std::string>>(request.attr("save"));
  nb::dict cases;
  if (report.failures() > 0) {
    for (const std::string& hint : nb::cast<std::vector<std::string>>(request.attr("hints")()))
      report.notes.push_back(hint);
  }
  for (const conformance::CheckResult& result : report.results) {
    if (!result.diagnosis || !result.diagnosis->item) continue;
    const Case& item = *result.diagnosis->item;
    if (item.sequences.size() == 1)
      cases[result.name.c_str()] =
          nb::make_tuple(case_fields(item), to_text(result.diagnosis->run.contract.views));
    try {
      if (folder) report.notes.push_back("saved " + save_case(result, *folder).string());
    } catch (const std::runtime_error& error) {  // the verdict matters more than the file
      report.notes.push_back(fmt::format("{} was not saved: {}", result.name, error.what()));
    }
  }
  return nb::make_tuple(format_text(report), format_json(report), format_junit(report), cases,
                        report.interrupted);
}

class FunctionSubject final : public conformance::Subject {
 public:
  explicit FunctionSubject(nb::object call) : call_(std::move(call)) {}

  Abilities abilities() const override { return {}; }
  Output attend(const Case& item, const RunOptions& run) override {
    return to_output(value_of(call_(case_fields(item), to_text(run.contract.views))));
  }

 private:
  nb::object call_;
};

/// An attnlab._caches.CacheAdapter.
class PythonCache final : public conformance::CacheUnderTest {
 public:
  PythonCache(nb::object cache, const Layer& layer) : cache_(std::move(cache)), layer_(layer) {}

  Output step(std::span<const Work> batch, const TokenSource& tokens) override {
    nb::list requests;
    for (const Work& work : batch) {
      const auto gather_tokens = [&](auto token_at, int64_t heads, int64_t dim) -> nb::object {
        Tensor tensor(layer_.dtype, {work.q_len, heads, dim});
        for (int64_t i = 0; i < work.q_len; ++i) {
          std::copy_n((tokens.*token_at)(work.request, work.q_offset + i), tensor.row_bytes(),
                      tensor.row(i));
        }
        return to_raw(std::move(tensor));
      };
      requests.append(nb::make_tuple(
          work.request, gather_tokens(&TokenSource::query, layer_.q_heads, layer_.head_dim),
          gather_tokens(&TokenSource::key, layer_.kv_heads, layer_.head_dim),
          layer_.latent ? nb::cast(layer_.v_dim)
                        : gather_tokens(&TokenSource::value, layer_.kv_heads, layer_.v_dim)));
    }
    return to_output(value_of(cache_.attr("step")(requests)));
  }

  void release(RequestId request) override { value_of(cache_.attr("call")("release", request)); }
  void fork(RequestId source, RequestId copy) override {
    value_of(cache_.attr("call")("fork", source, copy));
  }
  void rollback(RequestId request, int64_t tokens) override {
    value_of(cache_.attr("call")("rollback", request, tokens));
  }

 private:
  nb::object cache_;
  const Layer& layer_;
};

class CacheMaker final : public conformance::Subject {
 public:
  explicit CacheMaker(nb::object make) : make_(std::move(make)) {}

  Abilities abilities() const override { return {}; }

  Judgement play(const Script& script) override {
    const Layer& layer = script.layer;
    nb::dict fields = spec_fields(layer);
    fields["q_heads"] = layer.q_heads;
    fields["kv_heads"] = layer.kv_heads;
    fields["head_dim"] = layer.head_dim;
    fields["v_dim"] = layer.v_dim;
    fields["dtype"] = std::string(name_of(layer.dtype));
    fields["max_len"] = script.room().length;
    fields["max_chunk"] = script.run.chunk;
    PythonCache cache(
        value_of(make_(fields, to_text(script.run.contract.views), script.reuses_buffers)), layer);
    return play_script(script, cache);
  }

 private:
  nb::object make_;
};

/// Tells Python's side, before each case, how to hand over its inputs and to emulate its launches.
class AnnouncedSubject final : public conformance::Subject {
 public:
  /// Either of the last two may be None.
  AnnouncedSubject(conformance::Subject& inner, nb::object paged_adapter, nb::object emulation)
      : inner_(inner), adapter_(std::move(paged_adapter)), emulation_(std::move(emulation)) {}

  Abilities abilities() const override { return inner_.abilities(); }

  Output attend(const Case& item, const RunOptions& run) override {
    announce(run.contract);
    return inner_.attend(item, run);
  }

  Judgement play(const Script& script) override {
    announce(script.run.contract);
    return inner_.play(script);
  }

  std::optional<CodeCoverage> coverage() override {
    return emulation_.is_none() ? std::nullopt : std::optional(coverage_of(emulation_));
  }

  std::string choices() override {
    return emulation_.is_none() ? "" : nb::cast<std::string>(emulation_.attr("choices")());
  }

  int turns() override {
    return emulation_.is_none() ? 1 : nb::cast<int>(emulation_.attr("tuning").attr("turns"));
  }

 private:
  void announce(const Contract& contract) {
    if (!adapter_.is_none()) adapter_.attr("hand_over")(to_text(contract.views), contract.padded);
    if (!emulation_.is_none()) emulation_.attr("begin_case")(contract.one_processor, contract.turn);
  }

  conformance::Subject& inner_;
  nb::object adapter_, emulation_;
};

nb::tuple run_check(conformance::Subject& subject, const CheckOptions& options, nb::handle request,
                    const nb::object& paged_adapter = nb::none()) {
  AnnouncedSubject announced(subject, paged_adapter, request.attr("emulation"));
  return deliver(check(announced, options), request);
}

nb::tuple check_function(const nb::object& call, nb::handle request) {
  FunctionSubject subject(call);
  return run_check(subject, options_for(request, {}, for_functions), request);
}

nb::tuple check_paged(const nb::object& adapter, nb::handle request) {
  const CheckOptions options =
      options_for(request, {.batches = true, .paged = true, .runs_cache_scripts = true}, for_pages);
  const std::unique_ptr<Kernel> kernel =
      make_python_kernel(adapter, options.scope.subject.features);
  conformance::KernelSubject subject(*kernel);
  return run_check(subject, options, request, adapter);
}

nb::tuple check_cache(const nb::object& make, nb::handle request, std::optional<int64_t> capacity,
                      bool batches, bool forks, bool rolls_back) {
  require_range("capacity", capacity.value_or(1), 1, 1024);
  const Abilities abilities{.attends = false,
                            .batches = batches,
                            .runs_cache_scripts = true,
                            .forks = forks,
                            .rolls_back = rolls_back,
                            .capacity = capacity};
  CacheMaker subject(make);
  return run_check(subject, options_for(request, abilities, for_caches), request);
}

nb::tuple check_masks(const nb::object& call, nb::handle request,
                      std::optional<bool> true_is_visible) {
  const auto build = [&](const Layer& layer, const Lengths& lengths) {
    return to_tensor(nb::cast<HostArray>(
        value_of(call(lengths.q_len, lengths.kv_len, spec_fields(layer, lengths.q_offset)))));
  };
  return deliver(
      check_mask_builder(
          build, options_for(request, {.gives_numbers = false}, {conformance::mask_features}),
          true_is_visible),
      request);
}

}  // namespace

void bind_checks(nb::module_& module) {
  module.def("check_function", check_function);
  module.def("check_paged", check_paged);
  module.def("check_cache", check_cache, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg());
  module.def("check_mask", check_masks, nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace attnlab::python
