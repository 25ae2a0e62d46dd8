#include "bench/common/data.hpp"
#include "bench/common/reduction_data.hpp"
#include "bench/mpi/driver.hpp"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#include <array>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>

#ifndef MPIX_BFLOAT16
#define MPIX_BFLOAT16 MPI_DATATYPE_NULL
#endif

namespace bench::mpi {
namespace {

void add(void* in, void* in_out, int* count, MPI_Datatype* /*type*/) {
  const std::span left(static_cast<const std::int32_t*>(in), *count);
  auto* right = static_cast<std::int32_t*>(in_out);
  for (const std::int32_t each : left) *right++ += each;
}

figures measure(place world, const trial& measured) {
  // Like colane's callable, it is not taken to commute.
  static MPI_Op callable = [] {
    MPI_Op made{};
    MPI_Op_create(add, 0, &made);
    return made;
  }();
  // In the order of `element` and of `combiner`.
  const std::array types{MPI_INT8_T,   MPI_INT16_T,  MPI_INT32_T,         MPI_INT64_T,          MPI_UINT8_T,
                         MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T,        MPIX_C_FLOAT16,       MPIX_BFLOAT16,
                         MPI_FLOAT,    MPI_DOUBLE,   MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_FLOAT_INT};
  const std::array operators{MPI_SUM,  MPI_PROD, MPI_SUM, MPI_MIN,  MPI_MAX,    MPI_BAND,   MPI_BOR,
                             MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_MINLOC, MPI_MAXLOC, callable};
  const reduction_data data(measured, world.rank, world.size);
  const reduction& kind = data.kind();
  MPI_Datatype type = types.at(static_cast<std::size_t>(kind.type));
  MPI_Op op = operators.at(static_cast<std::size_t>(kind.op));
  const auto call = [&, count = narrow(data.count())] {
    return MPI_Allreduce(data.in().data(), data.out().data(), count, type, op, MPI_COMM_WORLD);
  };

  // Floats of 16 bits are an extension, which a library may lack in whole or in part.
  if (kind.type == element::float16 || kind.type == element::bfloat16) {
    if (type == MPI_DATATYPE_NULL || kind.op == combiner::avg) return {};
    // UCC fails on only some ranks, and the others hang.
    if (std::getenv("OMPI_MCA_coll_ucc_enable") != nullptr) return {};
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    const int status = call();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    if (status != MPI_SUCCESS) return {};
    try {
      data.check();
    } catch (const std::runtime_error&) {
      // MPICH accepts every operator on bfloat16, and does not compute them all.
      return {};
    }
  }
  figures result = time_batches(measured, 1, [&](std::size_t calls) {
    for (; calls > 0; --calls) {
      touch(data.in());
      call();
      if (kind.op == combiner::avg) data.divide();
      touch(data.out());
    }
  });
  data.check();
  return result;
}

}  // namespace
}  // namespace bench::mpi

int main(int argc, char** argv) { return bench::mpi::run(bench::reductions_suite(), bench::mpi::measure, argc, argv); }
