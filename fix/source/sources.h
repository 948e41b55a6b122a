// The files that may be edited, and assembling them as they stand in memory.
#pragma once

#include <deque>
#include <functional>
#include <set>

#include "base/file.h"
#include "fix/source/command.h"
#include "fix/source/statements.h"
#include "fix/source/text.h"

namespace unspool {

class Sources {
 public:
  // Each of `editable` is a file, or a directory that stands for every file under it.
  explicit Sources(const std::vector<std::string>& editable);

  // Reads the file on first use. Null if it may not be edited.
  SourceText* open(const std::string& path);
  const std::deque<SourceText>& opened() const { return opened_; }

  // From now on, open() refuses it.
  void lock(const SourceText& file) { locked_.insert(&file); }

  // To take edits back. No file has been opened since.
  void restore(const std::deque<SourceText>& earlier);

 private:
  std::vector<std::string> editable_;
  std::deque<SourceText> opened_;
  std::map<std::string, size_t> by_path_;
  std::set<const SourceText*> locked_;
};

// Assembles one source in a private directory, which goes when this does.
class Assembler {
 public:
  Assembler(Sources& sources, std::string source, AssembleCommand command);
  Assembler(const Assembler&) = delete;
  Assembler& operator=(const Assembler&) = delete;
  ~Assembler();

  const AssembleCommand& command() const { return command_; }

  // The object that the files on disk give.
  File assemble_original();

  // The same for the files in memory.
  File assemble(const Arch& arch);

  // The source and the editable files that it includes.
  std::set<const SourceText*> files(const Arch& arch);

  // Gives more edits for the copy of one editable file, and may take its parse.
  using Instrument = std::function<std::vector<TextEdit>(SourceText&, ParsedSource&)>;

  // Copies the source and the editable files that it includes, and returns the source's copy.
  std::string copy_sources(const Arch& arch, const Instrument& instrument);

  std::string preprocess(const std::string& copy);
  File assemble_preprocessed(const std::string& path);

  // Writes a new file in the private directory, and returns its path.
  std::string write(std::string_view name, std::string_view contents);

 private:
  std::string copy(SourceText& file, bool is_preprocessed, const Arch& arch,
                   const Instrument& instrument);
  File produce(std::vector<std::string> options, const std::string& input);
  std::string new_path(std::string_view name);

  Sources& sources_;
  std::string source_;
  AssembleCommand command_;
  std::string directory_;
  unsigned files_made_ = 0;
  std::map<const SourceText*, std::string> copies_;
};

}  // namespace unspool
