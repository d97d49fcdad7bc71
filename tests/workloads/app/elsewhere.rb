module Elsewhere
  def self.go_on
    yield
  end
end
